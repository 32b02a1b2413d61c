"""Locks a spec's Python packages, resolving those from indexes, URLs and folders as one set."""

import re
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.utils import parse_wheel_filename

from gpurig.compat.nearest import describe_fix, fix_between, nearest_from_conda
from gpurig.compat.tables import load_table, python_released
from gpurig.findings import BadInput, ToolFailed
from gpurig.frameworks import CATALOGS, FRAMEWORKS, PACKAGES, imitated_by, names_a_framework
from gpurig.frameworks.base import Framework
from gpurig.lock.added_requests import solve_added
from gpurig.lock.metadata import Metadata, wheel_metadata
from gpurig.lock.model import Archive, Extension, PypiLock, PythonPackages, Source, Wheel
from gpurig.lock.pypi import require_hash, supported_tags
from gpurig.lock.python_solver import PythonSolver, ResolveRequest
from gpurig.lock.requests import (
    framework_constraints,
    framework_requests,
    is_replaced,
    pypi_requests,
    replaced_distributions,
)
from gpurig.lock.sources.project import ProjectSources
from gpurig.lock.uv import SPEC, NoSolution, Pin, Uv
from gpurig.lock.uv_messages import dependency_against_pin
from gpurig.lock.wheel_contents import overlaps, system_libraries, worth_reading
from gpurig.spec.model import Spec
from gpurig.spec.requirement_lines import Line, parse_line
from gpurig.spec.requirements import Requirements
from gpurig.store.cache import scratch
from gpurig.store.store import Store
from gpurig.versions import BuildVersion, cuda_serves, series

# A package that a requirement names by URL or path, with that requirement and its metadata.
_DirectPackage = tuple[Line, Wheel | Source, Metadata]


def uv_for(spec: Spec, python: str, found: Requirements) -> Uv:
    """Return a uv that resolves for this Python, the project's indexes and the spec's as_of date.

    The date does not apply to the packages of a framework that the spec names, nor to packages
    whose files were uploaded again later. For pip it is no earlier than this Python's release, so
    that pip is new enough to run on it.
    """
    frameworks = (it for it in FRAMEWORKS if spec.stack.version(it.name))
    cutoffs: dict[str, str | None] = {
        pinned.distribution: None for it in frameworks for pinned in it.packages
    }
    wheels = (parse_line(it, []).name or "" for it in framework_requests(spec))
    cutoffs |= {
        name: None for name in wheels if names_a_framework(name) or name.startswith("nvidia-")
    }
    cutoffs |= dict.fromkeys(load_table("dates")["pinned_by_frameworks"] if cutoffs else ())
    cutoffs |= dict.fromkeys(load_table("dates")["uploaded_again"])
    cutoffs["pip"] = max(spec.as_of or "", python_released(python) or "") or None
    return Uv(python, spec.as_of, found.indexes, cutoffs)


def resolve_request(spec: Spec, found: Requirements, python: str) -> ResolveRequest:
    """Return the request for the packages that come from an index.

    An entry in the spec's pip list replaces a requirements line for the same package. Packages that
    a step or a custom build provides are excluded.
    """
    overridden = {re.split(r"[^\w.-]", it)[0] for it in spec.pip}
    lines = [it for it in found.lines if not it.is_direct and it.name not in overridden]
    lines = [it for it in lines if not is_replaced(spec, it.name or "")]
    constraints = [replace(it, extras="").request for it in lines if it.is_constraint]
    constraints += framework_constraints(spec, [*lines, *(parse_line(it, []) for it in spec.pip)])
    requests = [*pypi_requests(spec), *(it.request for it in lines if not it.is_constraint)]
    if found.indexes:  # On another index, torch==1.12.1 could also match 1.12.1+cpu.
        with_builds = {
            package.distribution for it in CATALOGS if CATALOGS[it].index for package in it.packages
        }
        exact = (re.fullmatch(r"([\w.-]+)==([0-9.]+)", it) for it in requests)
        constraints += [f"{it[1]}==={it[2]}" for it in exact if it and it[1] in with_builds]
    provided = [*(step.name for step in spec.steps), *replaced_distributions(spec)]
    provided += [name for key in spec.custom_builds for name in (PACKAGES[key].distribution, key)]
    hashes = {str(it.name): it.hashes for it in lines if it.hashes and it.applies(python)}
    return ResolveRequest(requests, constraints, provided, hashes=hashes)


def lock_python(
    spec: Spec,
    python: str,
    sources: ProjectSources | None,
    from_conda: Sequence[Metadata],
    solver: PythonSolver,
    direct: Sequence[tuple[Line, Archive]],
    preferred: Mapping[str, str],
    store: Store,
    earlier: PypiLock | None = None,
    added: Sequence[str] = (),
) -> PypiLock:
    """Resolve and pin the Python packages, and record their overlaps and system libraries.

    `from_conda` lists the Python packages that conda installs. `direct` pairs each requirement that
    names a URL or a path with its pinned file. `preferred` holds the versions to keep where they
    still fit. What the `earlier` lock records of its wheels is not read from them again. If
    that lock's inputs have only gained requests, `added` has those.
    """
    requirements = sources.requirements if sources else Requirements()
    request = replace(resolve_request(spec, requirements, python), preferred=preferred)
    solver.from_conda = {it.name for it in from_conda}
    try:
        described = _with_metadata(direct, request, python, solver, sources, store)
        with scratch() as folder:
            whole = _with_stand_ins(request, described, from_conda, folder)
            joined = solve_added(added, whole, earlier, solver) if earlier else None
            solved, pins = joined or solver.solve(whole)
    except NoSolution as error:
        raise unsolvable(str(error), python, spec) from None
    except ToolFailed as error:
        raise _with_conda_offer(error, spec) from None
    wheels = [*solved.wheels, *(it for _, it, _ in described if isinstance(it, Wheel))]
    to_build = [*solved.sources, *(it for _, it, _ in described if isinstance(it, Source))]
    _refuse_lookalikes(solved, pins)
    for framework in (it for it in CATALOGS if it.package.only_by_key):
        _require_fitting_build(spec, framework, wheels, pins)
    inspected = worth_reading(sorted(wheels, key=lambda it: it.name))
    known = earlier if earlier and set(earlier.wheels) <= set(wheels) else None
    new = [it for it in inspected if not known or it not in known.wheels]
    absent = (it for it in inspected if it in new or not _seems_stored(it, store))
    solver.fetch([wheel for wheel in absent if not wheel.origin])
    overlapping = overlaps(inspected, store)
    if known and known.overlaps == overlapping:
        libraries = dict(known.libraries)
        for library, name in system_libraries(new, (), store).items():
            libraries[library] = max(name, libraries.get(library, name))
    else:
        libraries = system_libraries(inspected, overlapping, store)
    required_by = {it.name: _asked_by(pins.get(it.name)) for it in (*wheels, *to_build)}
    # A lock records the dependents of all its packages or of none.
    is_partial = joined and earlier and earlier.wheels and not earlier.required_by
    return PypiLock(
        requests=pypi_requests(spec),
        wheels=tuple(sorted(wheels, key=lambda it: it.name)),
        sources=tuple(_against(wheels, it) for it in sorted(to_build, key=lambda it: it.name)),
        as_of=spec.as_of,
        overlaps=overlapping,
        libraries=libraries,
        required_by={} if is_partial else required_by,
    )


def _seems_stored(wheel: Wheel, store: Store) -> bool:
    """Only its list of files is read, which is far quicker than checking its hash."""
    return zipfile.is_zipfile(store.path(wheel))


def _against(installed: Sequence[Wheel], source: Source) -> Source:
    """Return an extension with the very file of its framework that the image has."""
    if not source.extension or not source.extension.framework:
        return source
    package = PACKAGES[source.extension.framework]
    own = {it.name: it for it in installed if package.is_held_by(it.name)}
    wheels = tuple(own.get(it.name, it) for it in source.build.wheels)
    return source.model_copy(update={"build": source.build.model_copy(update={"wheels": wheels})})


def _with_metadata(
    direct: Sequence[tuple[Line, Archive]],
    request: ResolveRequest,
    python: str,
    solver: PythonSolver,
    sources: ProjectSources | None,
    store: Store,
) -> list[_DirectPackage]:
    """Return each direct requirement with its package and that package's metadata.

    A wheel's metadata is read from the file. A source's comes from its build backend, whose build
    requirements follow the versions in a preliminary resolution of the other packages.
    """
    described: list[_DirectPackage] = []
    unbuilt = []
    for line, pin in direct:
        require_hash(pin, line.hashes)
        if pin.file.endswith(".whl"):
            _require_supported_tag(pin, python)
            metadata = wheel_metadata(store.path(pin), pin.file)
            wheel = Wheel(**dict(pin))
            described.append((line, wheel, metadata))
            solver.direct_wheels[metadata.name] = (wheel, metadata)
        else:
            editable = sources.place_of(line) if sources and line.editable else None
            listed = Extension() if line.is_extension else None
            source = Source(**dict(pin), build=PythonPackages(), extension=listed)
            details = {"subdirectory": line.subdirectory, "editable": editable}
            unbuilt.append((line, source.model_copy(update=details)))
    if unbuilt:
        named = [str(line.name) for line, _ in direct if line.name]
        pins = solver.resolve(replace(request, excludes=[*request.excludes, *named]))
        versions = {name: pin.version for name, pin in pins.items() if pin.version}
        prepared = solver.prepare([source for _, source in unbuilt], versions)
        described += [(line, *it) for (line, _), it in zip(unbuilt, prepared, strict=True)]
    return [
        (
            line,
            package.model_copy(update={"name": metadata.name, "version": metadata.version}),
            metadata,
        )
        for line, package, metadata in described
    ]


def _require_supported_tag(wheel: Archive, python: str) -> None:
    """Fail unless the wheel's file name has a tag that this Python supports on x86-64 Linux."""
    try:
        supported = parse_wheel_filename(wheel.file)[3] & set(supported_tags(python))
    except ValueError:
        supported = frozenset()
    if not supported:
        problem = f"{wheel.file} is not a wheel for Python {series(python)} on x86-64 Linux."
        raise BadInput.of("python-mismatch", problem, "Name another wheel, or change python.")


def _with_stand_ins(
    request: ResolveRequest,
    direct: Sequence[_DirectPackage],
    from_conda: Sequence[Metadata],
    folder: Path,
) -> ResolveRequest:
    """Add direct and conda packages to the request, as metadata-only wheels written to `folder`.

    Direct packages become requirements. conda's become constraints, so they count only if something
    depends on them.
    """
    origins: dict[str, tuple[str | None, str | None]] = {}
    for line, package, metadata in direct:
        origin = (package.origin, line.subdirectory)
        if origins.setdefault(metadata.name, origin) != origin:
            raise NoSolution(
                f"{metadata.name} comes from {origins[metadata.name][0]} and {package.origin}."
            )
    requests = [f"{it.name}{line.extras} @ {it.stand_in(folder)}" for line, _, it in direct]
    provided = [f"{it.name} @ {it.stand_in(folder)}" for it in from_conda if it.name not in origins]
    return replace(
        request,
        requests=[*request.requests, *requests],
        constraints=[*request.constraints, *provided],
        excludes=[name for name in request.excludes if name not in origins],
    )


def unsolvable(said: str, python: str, spec: Spec) -> BadInput:
    """Return the error for a failed resolution, which the solver's message `said` explains.

    If a dependency conflicts with the spec's version of a framework, the error names both.
    """
    for framework, catalog in CATALOGS.items():
        package, version = framework.package, spec.version(framework.name)
        if version and (conflict := dependency_against_pin(said, package.distribution)):
            problem = (
                f"{conflict.dependent} asks for {conflict.requirement}, in place of "
                f"{package.label} {version}:\n{said}"
            )
            remedy = f"Ask for another {conflict.dependent}, or change {package.key}."
            return BadInput.of(catalog.faults.replaced.code, problem, remedy)
    day = f" as of {spec.as_of}" if spec.as_of else ""
    problem = f"No set of packages for Python {python}{day} satisfies the spec:\n{said}"
    remedy = "Change the versions named above"
    return BadInput.of("unsolvable", problem, f"{remedy}{', or as_of' if day else ''}.")


def _with_conda_offer(error: ToolFailed, spec: Spec) -> ToolFailed:
    """Add conda-forge's build to the remedy, if the spec needs a publisher's own index."""
    first, *rest = error.findings
    for chosen in spec.stack.selections:
        if first.code == "download-failed" and (other := nearest_from_conda(chosen)):
            offer = describe_fix(spec.stack, fix_between(spec.stack, other))
            first = replace(first, remedy=f"{first.remedy} Or take conda-forge's build. {offer}")
    return ToolFailed(first, *rest)


def _asked_by(pin: Pin | None) -> tuple[str, ...]:
    return tuple(sorted({name for name in (pin.asked_by if pin else ()) if name != "-c"} or {SPEC}))


def _requesters(pin: Pin | None) -> str:
    """Return the names of the packages that require `pin`, or "The spec" if no package does."""
    names = [name for name in (pin.asked_by if pin else ()) if name not in (SPEC, "-c")]
    return ", ".join(names) or "The spec"


def _refuse_lookalikes(solved: PythonPackages, pins: Mapping[str, Pin]) -> None:
    """Fail if the solution has a package that is named like a framework but published by others."""
    for name in (package.name for package in solved.packages):
        if real := imitated_by(name):
            problem = (
                f"{_requesters(pins[name])} depends on {name}, which {real.publisher} {real.label} "
                "does not publish."
            )
            remedy = (
                f"Take that package out of the spec, or give the {real.key} key your own build."
            )
            raise BadInput.of("unsolvable", problem, remedy)


def _require_fitting_build(
    spec: Spec, framework: Framework, wheels: Sequence[Wheel], pins: Mapping[str, Pin]
) -> None:
    """Fail if a dependency or a file brought in a framework built for another CUDA, or for none."""
    package, catalog = framework.package, CATALOGS[framework]
    wheel = next((it for it in wheels if it.name == package.distribution), None)
    if wheel is None or (spec.version(package.key) and not wheel.origin):
        return
    version = BuildVersion.of(wheel.version)
    release = None if wheel.origin or version.unofficial else catalog.release(version.release)
    cuda = version.cuda or (release.on_pypi.cuda if release and release.on_pypi else None)
    if version.cpu_only or (cuda and not cuda_serves(spec.cuda, cuda)):
        built = f"for CUDA {cuda}, not {series(spec.cuda)}" if cuda else "without CUDA"
        requesters = _requesters(pins.get(wheel.name))
        problem = f"{requesters} brings in {wheel.name} {wheel.version}, built {built}."
        remedy = f"Set the {package.key} key. `gpurig check` says which releases fit."
        raise BadInput.of(catalog.faults.replaced.code, problem, remedy)
