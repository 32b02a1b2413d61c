"""Brings a lock up to date with its spec, running only the solvers whose requests changed."""

from collections.abc import Callable, Sequence
from pathlib import Path

from gpurig.findings import BadInput
from gpurig.frameworks import features_for
from gpurig.lock.conda import python_packages, solve_conda, versions_as_of, with_driver_stub
from gpurig.lock.debian import RunOnBase, solve_debian, suites_for
from gpurig.lock.installer import pin_installer
from gpurig.lock.model import (
    FORMAT,
    Archive,
    CondaLock,
    DebianLock,
    Lock,
    Package,
    PypiLock,
    Source,
    json_sha256,
)
from gpurig.lock.python import lock_python, uv_for
from gpurig.lock.python_solver import PythonSolver, SourceMetadata
from gpurig.lock.requests import compiler_requests, conda_requests, pypi_requests
from gpurig.lock.sources.project import ProjectSources
from gpurig.lock.steps import lock_step
from gpurig.spec.model import Spec
from gpurig.spec.requirements import Requirements
from gpurig.store.store import Store
from gpurig.toolkits import TOOLKITS, needs_debs
from gpurig.toolkits.base import CondaPackages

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
    """Requirements, steps, files and a base need `sources`, and sdists need `describe`."""
    installer = pin_installer(spec, local_installer, earlier.installer if earlier else None)
    base = sources.pin_base(earlier.base if earlier else None) if sources else None
    if base and spec.apt and not base.is_debian_12:
        problem = f"apt takes packages from Debian 12, which {spec.base} is not."
        remedy = "Install them in that image, and write `apt: none`. Or list them under conda."
        raise BadInput.of("bad-base", problem, remedy)
    lock = Lock(
        format=FORMAT,
        spec_sha256=spec.sha256,
        spec=spec.as_data(),
        conda=_conda(spec, earlier.conda if earlier else None, store),
        compiler=_compiler(spec, earlier, store) if spec.has_nvcc else None,
        debian=_debian(spec, earlier.debian if earlier else None, store, run_on_base),
        pypi=PypiLock(requests=(), wheels=()),
        dotfiles=dotfiles,
        installer=installer,
        base=base,
        files=sources.pin_files() if sources else None,
        inputs=sources.inputs if sources else {},
    )
    on_top = _OnTop(
        sources.settled if sources else spec, lock, earlier, store, run_on_base, sources, describe
    )
    return with_additions(on_top.locked(), earlier)


class _OnTop:
    """Locks what is built on the system and its Python: Python packages, and then the steps."""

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
        # The point of another day is to move the pins.
        same_day = earlier if earlier and earlier.pypi.as_of == spec.as_of else None
        pins = same_day.pins() if same_day else ()
        self._kept = [pin for _, pin in pins if isinstance(pin, Archive)]
        self._pypi = same_day.pypi if same_day else None
        self._found = sources.requirements if sources else Requirements()
        uv = uv_for(spec, lock.python, self._found)
        self._solver = PythonSolver(uv, store, self._describe, self._kept)

    def locked(self) -> Lock:
        self._set(pypi=self._python())
        self._set(features=features_for([it.name for it in self._lock.pypi.installed.packages]))
        earlier = {step.name: step for step in self._earlier.steps} if self._earlier else {}
        for step in self._spec.steps:
            assert self._sources
            source = self._sources.pin_step(step, self._kept)
            known = (self._spec, self._lock, earlier.get(step.name))
            new = lock_step(step, source, *known, self._solver, self._solve_debs)
            self._set(steps=(*self._lock.steps, new))
        built = (it for _, it in self._lock.pins() if isinstance(it, Source))
        if self._spec.steps or any(source.compiles for source in built):
            self._need_compiler()
        else:
            self._set(build_compiler=None)
        return self._lock

    def _set(self, **parts: object) -> None:
        self._lock = self._lock.model_copy(update=parts)

    def _python(self) -> PypiLock:
        spec, sources, lock, earlier = self._spec, self._sources, self._lock, self._pypi
        lines = [it for it in self._found.lines if it.is_direct and not it.is_constraint]
        direct = [(line, sources.pin_line(line, self._kept)) for line in lines] if sources else []
        conda = [it for it in lock.conda.packages if spec.conda and it.layer == "python"]
        parts = [
            lock.inputs.get("requirements"),
            [pin.sha256 for _, pin in direct],
            [package.sha256 for package in conda],
            [step.name for step in spec.steps],
            bool(spec.custom_builds),
        ]
        given = json_sha256(*parts) if any(parts) else None
        asked = (pypi_requests(spec), given, lock.python)
        if (
            earlier
            and self._earlier
            and (earlier.requests, earlier.given, self._earlier.python) == asked
        ):
            return earlier
        self._store.progress.say("Solving wheels")
        kept = earlier.installed.packages if earlier else ()
        preferred = {it.name: it.version for it in kept if not it.origin}
        from_conda = python_packages(conda, self._store)
        solved = lock_python(
            spec, lock.python, sources, from_conda, self._solver, direct, preferred, self._store
        )
        return solved.model_copy(update={"given": given})

    def _describe(self, sources: Sequence[Source]) -> Sequence[SourceMetadata]:
        assert self._describe_in_sandbox, "a package without a wheel needs a sandbox"
        if any(source.compiles for source in sources):
            self._need_compiler()
        return self._describe_in_sandbox(sources, self._lock)

    def _need_compiler(self) -> None:
        if not self._lock.compiler and not self._lock.build_compiler:
            self._set(build_compiler=_compiler(self._spec, self._earlier, self._store))

    def _solve_debs(self, requests: tuple[str, ...]) -> DebianLock:
        self._store.progress.say("Solving a step's Debian packages")
        updates, debian = self._spec.security_updates, self._lock.debian
        return solve_debian(requests, updates, debian, self._store, self._run_on_base)


def _conda(spec: Spec, earlier: CondaLock | None, store: Store) -> CondaLock:
    requests, keep = conda_requests(spec), earlier.packages if earlier else ()
    had_toolkit = any(package.layer == "cuda" for package in keep)
    from_conda = isinstance(TOOLKITS[spec.toolkit].SOURCE, CondaPackages)
    day = spec.as_of if spec.conda else None
    asked = (requests, day, from_conda)
    if earlier and (earlier.requests, earlier.as_of, had_toolkit) == asked:
        return earlier
    store.progress.say("Solving conda packages")
    solved = solve_conda(requests, keep, versions_as_of(spec.conda, day) if day else ())
    if from_conda:
        return with_driver_stub(solved, keep).model_copy(update={"as_of": day})
    # conda's toolkit was asked for only so that cuDNN and NCCL fit it.
    rest = tuple(package for package in solved.packages if package.layer != "cuda")
    return CondaLock(requests=requests, packages=rest, as_of=day)


def _compiler(spec: Spec, lock: Lock | None, store: Store) -> CondaLock | None:
    requests = compiler_requests(spec)
    earlier = lock.compiler or lock.build_compiler if lock else None
    if not requests:
        return None
    if earlier and earlier.requests == requests:
        return earlier
    store.progress.say("Solving the compiler")
    return solve_conda(requests, earlier.packages if earlier else ())


def _debian(spec: Spec, earlier: DebianLock | None, store: Store, run: RunOnBase) -> DebianLock:
    toolkit = spec.toolkit if needs_debs(spec.toolkit) else None
    asked = (spec.apt, toolkit, suites_for(spec.security_updates))
    if earlier and (earlier.requests, earlier.toolkit_source, list(earlier.dates)) == asked:
        return earlier
    store.progress.say("Solving Debian packages")
    return solve_debian(spec.apt, spec.security_updates, earlier, store, run, toolkit)


def with_additions(new: Lock, earlier: Lock | None) -> Lock:
    if earlier is None or new.base:
        return new
    debs: tuple[str, ...] = ()
    wheels: tuple[str, ...] = ()
    if earlier.debian.base == new.debian.base:
        debs = _added(earlier.debian.extra, earlier.debian.added, new.debian.extra)
    if earlier.conda == new.conda:
        wheels = _added(earlier.pypi.wheels, earlier.pypi.added, new.pypi.wheels)
    parts = {
        "debian": new.debian.model_copy(update={"added": debs}),
        "pypi": new.pypi.model_copy(update={"added": wheels}),
    }
    return new.model_copy(update=parts)


def _added(old: Sequence[Package], added: Sequence[str], new: Sequence[Package]) -> tuple[str, ...]:
    """None if an earlier pin moved: its layer is built again anyway, and may need a new one."""
    settled = {package.sha256 for package in old if package.name not in added}
    if not settled or not settled <= {package.sha256 for package in new}:
        return ()
    return tuple(package.name for package in new if package.sha256 not in settled)
