"""Brings a lock up to date with its spec, running only the solvers whose requests changed."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from gpurig.findings import BadInput
from gpurig.frameworks import FRAMEWORKS, features_for
from gpurig.frameworks.base import Framework
from gpurig.lock.added_requests import added_requests
from gpurig.lock.additions import with_additions
from gpurig.lock.bridges import bridges_for, lock_compiler
from gpurig.lock.conda import python_packages, solve_conda, versions_as_of, with_driver_stub
from gpurig.lock.consistency import system_names
from gpurig.lock.debian import RunOnBase, solve_debian, suites_for
from gpurig.lock.extensions import lock_borrowed_nvcc, lock_extension_compiler
from gpurig.lock.installer import pin_installer
from gpurig.lock.model import (
    EXACT_FILES,
    FORMAT,
    LINKED_LIBRARIES,
    Archive,
    BorrowedNvcc,
    CondaLock,
    DebianLock,
    Lock,
    PypiLock,
    Source,
    json_sha256,
)
from gpurig.lock.python import lock_python, uv_for
from gpurig.lock.python_solver import PythonSolver, SourceMetadata
from gpurig.lock.requests import (
    compiler_requests,
    conda_requests,
    framework_conda_requests,
    listed_conda,
    pypi_requests,
    stub_packages,
)
from gpurig.lock.sources.project import ProjectSources
from gpurig.lock.steps import lock_step
from gpurig.spec.model import Spec
from gpurig.spec.requirements import UNUSABLE_HASH, Requirements
from gpurig.store.store import Store
from gpurig.toolkits import TOOLKITS, needs_debs
from gpurig.toolkits import debian as debian_toolkit
from gpurig.toolkits.base import CondaPackages
from gpurig.toolkits.conda import DRIVER_STUB
from gpurig.versions import series

# Asks sources for their metadata, in a sandbox that holds the lock's environment.
DescribeSources = Callable[[Sequence[Source], Lock], Sequence[SourceMetadata]]


def solve_lock(
    spec: Spec,
    dotfiles: dict[str, str] | None,
    earlier: Lock | None,
    store: Store,
    run_on_base: RunOnBase,
    local_installer: Path | None = None,
    sources: ProjectSources | None = None,
    describe: DescribeSources | None = None,
) -> Lock:
    """Return a lock for the spec, keeping the pins of `earlier` wherever they still fit.

    Debian and conda packages are locked first, because Python packages and steps are built on them.
    `sources` is needed if the spec has requirements files, steps, files or a base image, and
    `describe` if a package has no wheel.
    """
    installer = pin_installer(spec, local_installer, earlier.installer if earlier else None)
    base = sources.pin_base(earlier.base if earlier else None) if sources else None
    if base and spec.apt and not base.is_debian_12:
        problem = f"apt takes packages from Debian 12, which {spec.base} is not."
        remedy = "Install them in that image, and write `apt: none`. Or list them under conda."
        raise BadInput.of("bad-base", problem, remedy)
    settled = sources.settled if sources else spec
    lock = Lock(
        format=FORMAT,
        spec_sha256=spec.sha256,
        spec=spec.as_data(),
        conda=_lock_conda(settled, earlier.conda if earlier else None, store),
        compiler=_lock_image_compiler(settled, earlier, store),
        debian=_lock_debian(spec, earlier.debian if earlier else None, store, run_on_base),
        pypi=PypiLock(requests=(), wheels=()),
        dotfiles=dotfiles,
        installer=installer,
        base=base,
        files=sources.pin_files() if sources else None,
        empty_folders=sources.empty_folders if sources else (),
        inputs=sources.inputs if sources else {},
        runtime_compiler=bool(settled.runtime_compiler),
    )
    locker = _PythonAndStepsLocker(settled, lock, earlier, store, run_on_base, sources, describe)
    lock = with_additions(locker.complete(), earlier)
    return lock.model_copy(update={"system_names": system_names(lock)})


def _lock_conda(spec: Spec, earlier: CondaLock | None, store: Store) -> CondaLock:
    """Resolve the conda packages, or return `earlier` if its inputs are unchanged."""
    requests, keep = conda_requests(spec), earlier.packages if earlier else ()
    had_toolkit = any(package.layer == "cuda" for package in keep)
    from_conda = isinstance(TOOLKITS[spec.toolkit].SOURCE, CondaPackages)
    day, stubs = spec.as_of if spec.conda else None, stub_packages(spec) if from_conda else []
    inputs = (requests, day, from_conda)
    is_same = earlier and (earlier.requests, earlier.as_of, had_toolkit) == inputs
    if earlier and is_same and {it.name for it in keep}.issuperset(stubs):
        return earlier
    store.progress.say("Solving conda packages")
    limits = versions_as_of(listed_conda(spec), day) if day else ()
    # A framework's CUDA build asks for a driver. Any other solution must not be swayed by one.
    driver = series(spec.cuda) if framework_conda_requests(spec) else None
    solved = solve_conda(requests, keep, limits, driver)
    if from_conda:
        for stub in (DRIVER_STUB, *stubs):
            solved = with_driver_stub(solved, keep, stub)
        return solved.model_copy(update={"as_of": day})
    # The toolkit comes from another source. conda's was requested only so that cuDNN and NCCL fit
    # that version of CUDA, so it is dropped.
    rest = tuple(package for package in solved.packages if package.layer != "cuda")
    return CondaLock(requests=requests, packages=rest, as_of=day)


def _lock_image_compiler(spec: Spec, earlier: Lock | None, store: Store) -> CondaLock | None:
    if spec.runtime_compiler:
        return lock_extension_compiler(spec, earlier, store)
    return _lock_compiler(spec, earlier, store) if spec.has_nvcc else None


def _lock_compiler(spec: Spec, lock: Lock | None, store: Store) -> CondaLock | None:
    """Resolve gcc, or reuse that of the earlier `lock`. Return None for an unknown CUDA release."""
    requests = compiler_requests(spec)
    earlier = lock.compiler or lock.build_compiler if lock else None
    if not requests:
        return None
    if earlier and earlier.requests == requests:
        return earlier
    store.progress.say("Solving the compiler")
    return solve_conda(requests, earlier.packages if earlier else ())


def _lock_debian(
    spec: Spec, earlier: DebianLock | None, store: Store, run: RunOnBase
) -> DebianLock:
    """Resolve the Debian packages, or return `earlier` if its inputs are unchanged."""
    toolkit = spec.toolkit if needs_debs(spec.toolkit) else None
    inputs = (spec.apt, toolkit, suites_for(spec.security_updates))
    if earlier and (earlier.requests, earlier.toolkit_source, list(earlier.dates)) == inputs:
        return earlier
    store.progress.say("Solving Debian packages")
    return solve_debian(spec.apt, spec.security_updates, earlier, store, run, toolkit)


class _PythonAndStepsLocker:
    """Completes a lock that has its Debian and conda packages with Python packages and steps.

    The lock grows as the work proceeds, because describing a source or locking a step needs the
    environment that has been locked so far.
    """

    def __init__(
        self,
        spec: Spec,
        lock: Lock,
        earlier: Lock | None,
        store: Store,
        run_on_base: RunOnBase,
        sources: ProjectSources | None,
        describe: DescribeSources | None,
    ) -> None:
        self._describe_in_sandbox = describe
        self._spec, self._lock, self._earlier = spec, lock, earlier
        self._store, self._run_on_base, self._sources = store, run_on_base, sources
        # Changing as_of is meant to move the pins, so none are reused from another date.
        reusable = earlier if earlier and earlier.pypi.as_of == spec.as_of else None
        pins = reusable.pins() if reusable else ()
        self._earlier_files = [pin for _, pin in pins if isinstance(pin, Archive)]
        self._earlier_pypi = reusable.pypi if reusable else None
        self._requirements = sources.requirements if sources else Requirements()
        uv = uv_for(spec, lock.python, self._requirements)
        self._solver = PythonSolver(uv, store, self._describe, self._earlier_files)

    def complete(self) -> Lock:
        self._ensure_tools([])
        self._update(pypi=self._lock_pypi())
        self._lock_features()
        earlier = {step.name: step for step in self._earlier.steps} if self._earlier else {}
        for step in self._spec.steps:
            assert self._sources
            source = self._sources.pin_step(step, self._earlier_files)
            old = earlier.get(step.name)
            new = lock_step(
                step, source, self._spec, self._lock, old, self._solver, self._solve_debs
            )
            self._update(steps=(*self._lock.steps, new))
        # A source that the resolver tried and then dropped may have left its tools behind.
        self._update(build_compiler=None, extension_compiler=None, nvcc=None)
        self._ensure_tools([it for _, it in self._lock.pins() if isinstance(it, Source)])
        if self._spec.steps:
            self._ensure_compiler()
        return self._lock

    def _update(self, **fields: object) -> None:
        self._lock = self._lock.model_copy(update=fields)

    def _lock_features(self) -> None:
        """Switch on all that gpurig has for the lock's frameworks, with what it takes to build."""
        bridges = [it.name for it in bridges_for(self._lock, self._store)]
        features = features_for([it.name for it in FRAMEWORKS if self._has(it)])
        links = [LINKED_LIBRARIES] if self._lock.library_wheels else []
        files = [EXACT_FILES] if self._lock.inputs.keys() - {"requirements"} else []
        self._update(features=tuple(sorted([*features, *bridges, *links, *files])))
        if bridges:
            self._update(bridge_compiler=lock_compiler(self._earlier, self._solve_debs))

    def _has(self, framework: Framework) -> bool:
        """A framework that may be listed as a package counts only if the spec was given its key."""
        package = framework.package
        is_installed = package.only_by_key and self._lock.wheel(package.distribution)
        return bool(is_installed or self._spec.version(package.key))

    def _lock_pypi(self) -> PypiLock:
        """Resolve the Python packages, or reuse the earlier result if its inputs are unchanged."""
        spec, sources, lock, earlier = self._spec, self._sources, self._lock, self._earlier_pypi
        lines = [it for it in self._requirements.lines if it.is_direct and not it.is_constraint]
        direct = (
            [(line, sources.pin_line(line, self._earlier_files)) for line in lines]
            if sources
            else []
        )
        has_modules = spec.conda or framework_conda_requests(spec)
        conda = [it for it in lock.conda.packages if has_modules and it.layer == "python"]
        other_inputs = [
            lock.inputs.get("requirements"),
            [pin.sha256 for _, pin in direct],
            [package.sha256 for package in conda],
            [step.name for step in spec.steps],
            bool(spec.custom_builds),
        ]
        if spec.extensions:
            other_inputs.append(list(spec.extensions))
        digest = json_sha256(*other_inputs) if any(other_inputs) else None
        requests, added = pypi_requests(spec), []
        old_python = self._earlier.python if self._earlier else None
        if earlier and (earlier.given, old_python) == (digest, lock.python):
            if earlier.requests == requests:
                return earlier
            added = added_requests(earlier, requests)
        if unusable := [it for it in self._requirements.findings if it.code == UNUSABLE_HASH]:
            raise BadInput(*(replace(it, severity="error") for it in unusable))
        self._store.progress.say("Solving wheels")
        kept = earlier.installed.packages if earlier else ()
        preferred = {it.name: it.version for it in kept if not it.origin}
        from_conda = python_packages(conda, self._store)
        solved = lock_python(
            spec,
            lock.python,
            sources,
            from_conda,
            self._solver,
            direct,
            preferred,
            self._store,
            earlier,
            added,
        )
        return solved.model_copy(update={"given": digest})

    def _describe(self, sources: Sequence[Source]) -> Sequence[SourceMetadata]:
        """Get the sources' metadata in the sandbox, first locking a compiler if one needs it."""
        assert self._describe_in_sandbox, "a package without a wheel needs a sandbox"
        self._ensure_tools(sources)
        return self._describe_in_sandbox(sources, self._lock)

    def _ensure_tools(self, sources: Sequence[Source]) -> None:
        """Lock the compilers that these sources are built with."""
        in_image = self._lock.runtime_compiler
        extensions = [it.extension for it in sources if it.extension and it.extension.needs_tools]
        if extensions and not in_image:
            self._update(extension_compiler=self._extension_compiler)
        if (in_image or any(it.nvcc for it in extensions)) and not self._spec.has_nvcc:
            self._update(nvcc=self._borrowed_nvcc)
        if any(it.compiles and it.extension not in extensions for it in sources):
            self._ensure_compiler()

    def _ensure_compiler(self) -> None:
        """Lock a build-only compiler, unless the image has a compiler."""
        if not self._lock.compiler:
            self._update(build_compiler=self._build_compiler)

    @cached_property
    def _build_compiler(self) -> CondaLock | None:
        return _lock_compiler(self._spec, self._earlier, self._store)

    @cached_property
    def _extension_compiler(self) -> CondaLock:
        return lock_extension_compiler(self._spec, self._earlier, self._store)

    @cached_property
    def _borrowed_nvcc(self) -> BorrowedNvcc:
        solve = partial(self._solve_debs, (), debian_toolkit.NAME)
        return lock_borrowed_nvcc(self._spec, self._lock, self._earlier, solve)

    def _solve_debs(self, requests: tuple[str, ...], toolkit: str | None = None) -> DebianLock:
        self._store.progress.say("Solving the Debian packages of a build")
        updates, debian = self._spec.security_updates, self._lock.debian
        return solve_debian(requests, updates, debian, self._store, self._run_on_base, toolkit)
