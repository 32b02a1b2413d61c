"""Locks a spec's Python packages: those from indexes, addresses and folders together."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.utils import parse_wheel_filename

from gpurig.compat.tables import load_table, python_released
from gpurig.findings import BadInput
from gpurig.frameworks import CATALOGS, FRAMEWORKS, PACKAGES, imitated_by
from gpurig.frameworks.base import Framework
from gpurig.lock.metadata import Metadata, wheel_metadata
from gpurig.lock.model import Archive, PypiLock, PythonPackages, Source, Wheel
from gpurig.lock.pypi import require_hash, supported_tags
from gpurig.lock.python_solver import PythonSolver, ResolveRequest
from gpurig.lock.requests import pypi_requests
from gpurig.lock.sources.project import ProjectSources
from gpurig.lock.uv import SPEC, NoSolution, Pin, Uv
from gpurig.lock.uv_messages import dependency_against_pin
from gpurig.lock.wheel_contents import overlaps, system_libraries, worth_reading
from gpurig.spec.model import Spec
from gpurig.spec.requirement_lines import Line
from gpurig.spec.requirements import Requirements
from gpurig.store.cache import scratch
from gpurig.store.store import Store
from gpurig.versions import BuildVersion, cuda_serves, series

_Direct = tuple[Line, Wheel | Source, Metadata]


def uv_for(spec: Spec, python: str, found: Requirements) -> Uv:
    """The day spares what a key pins, and leaves pip new enough to run on this Python."""
    named = (it for it in FRAMEWORKS if spec.stack.version(it.name))
    days: dict[str, str | None] = {
        pinned.distribution: None for it in named for pinned in it.packages
    }
    days |= dict.fromkeys(load_table("dates")["uploaded_again"])
    days["pip"] = max(spec.as_of or "", python_released(python) or "") or None
    return Uv(python, spec.as_of, found.indexes, days)


def resolve_request(spec: Spec, found: Requirements, python: str) -> ResolveRequest:
    """Of what comes from an index. The spec's own pip replaces a line for the same package."""
    own = {re.split(r"[^\w.-]", it)[0] for it in spec.pip}
    lines = [it for it in found.lines if not it.is_direct and it.name not in own]
    constraints = [replace(it, extras="").request for it in lines if it.is_constraint]
    requests = [*pypi_requests(spec), *(it.request for it in lines if not it.is_constraint)]
    if found.indexes:  # On another index, torch==1.12.1 could also match 1.12.1+cpu.
        with_builds = {package.distribution for it in CATALOGS for package in it.packages}
        exact = (re.fullmatch(r"([\w.-]+)==([0-9.]+)", it) for it in requests)
        constraints += [f"{it[1]}==={it[2]}" for it in exact if it and it[1] in with_builds]
    provided = [step.name for step in spec.steps]
    provided += [name for key in spec.custom_builds for name in (PACKAGES[key].distribution, key)]
    hashes = {str(it.name): it.hashes for it in lines if it.hashes and it.applies(python)}
    return ResolveRequest(requests, constraints, provided, hashes=hashes)


def lock_python(
    spec: Spec,
    python: str,
    own: ProjectSources | None,
    from_conda: Sequence[Metadata],
    solver: PythonSolver,
    direct: Sequence[tuple[Line, Archive]],
    preferred: Mapping[str, str],
    store: Store,
) -> PypiLock:
    found = own.requirements if own else Requirements()
    question = replace(resolve_request(spec, found, python), preferred=preferred)
    try:
        given = _described(direct, question, python, solver, own, store)
        with scratch() as folder:
            solved, pins = solver.solve(_with_given(question, given, from_conda, folder))
    except NoSolution as error:
        raise unsolvable(str(error), python, spec) from None
    wheels = [*solved.wheels, *(it for _, it, _ in given if isinstance(it, Wheel))]
    sources = [*solved.sources, *(it for _, it, _ in given if isinstance(it, Source))]
    _refuse_lookalikes(solved, pins)
    for framework in CATALOGS:
        _require_fitting_build(spec, framework, wheels, pins)
    read = worth_reading(sorted(wheels, key=lambda it: it.name))
    solver.fetch([wheel for wheel in read if not wheel.origin])
    shared = overlaps(read, store)
    return PypiLock(
        requests=pypi_requests(spec),
        wheels=tuple(sorted(wheels, key=lambda it: it.name)),
        sources=tuple(sorted(sources, key=lambda it: it.name)),
        as_of=spec.as_of,
        overlaps=shared,
        libraries=system_libraries(read, shared, store),
    )


def _described(
    direct: Sequence[tuple[Line, Archive]],
    question: ResolveRequest,
    python: str,
    solver: PythonSolver,
    own: ProjectSources | None,
    store: Store,
) -> list[_Direct]:
    given: list[_Direct] = []
    unbuilt = []
    for line, pin in direct:
        require_hash(pin, line.hashes)
        if pin.file.endswith(".whl"):
            _require_usable(pin, python)
            said = wheel_metadata(store.path(pin), pin.file)
            given.append((line, Wheel(**dict(pin)), said))
        else:
            editable = own.place_of(line) if own and line.editable else None
            source = Source(**dict(pin), build=PythonPackages())
            details = {"subdirectory": line.subdirectory, "editable": editable}
            unbuilt.append((line, source.model_copy(update=details)))
    if unbuilt:
        named = [str(line.name) for line, _ in direct if line.name]
        pins = solver.resolve(replace(question, excludes=[*question.excludes, *named]))
        beside = {name: pin.version for name, pin in pins.items() if pin.version}
        prepared = solver.prepare([source for _, source in unbuilt], beside)
        given += [(line, *it) for (line, _), it in zip(unbuilt, prepared, strict=True)]
    return [
        (line, package.model_copy(update={"name": said.name, "version": said.version}), said)
        for line, package, said in given
    ]


def _require_usable(wheel: Archive, python: str) -> None:
    try:
        usable = parse_wheel_filename(wheel.file)[3] & set(supported_tags(python))
    except ValueError:
        usable = frozenset()
    if not usable:
        problem = f"{wheel.file} is not a wheel for Python {series(python)} on x86-64 Linux."
        raise BadInput.of("python-mismatch", problem, "Name another wheel, or change python.")


def _with_given(
    question: ResolveRequest, given: Sequence[_Direct], from_conda: Sequence[Metadata], folder: Path
) -> ResolveRequest:
    places: dict[str, tuple[str | None, str | None]] = {}
    for line, package, said in given:
        place = (package.origin, line.subdirectory)
        if places.setdefault(said.name, place) != place:
            raise NoSolution(f"{said.name} comes from {places[said.name][0]} and {package.origin}.")
    requests = [f"{it.name}{line.extras} @ {it.stand_in(folder)}" for line, _, it in given]
    provided = [f"{it.name} @ {it.stand_in(folder)}" for it in from_conda if it.name not in places]
    return replace(
        question,
        requests=[*question.requests, *requests],
        constraints=[*question.constraints, *provided],
        excludes=[name for name in question.excludes if name not in places],
    )


def unsolvable(said: str, python: str, spec: Spec) -> BadInput:
    for framework, catalog in CATALOGS.items():
        package, version = framework.package, spec.version(framework.name)
        if version and (found := dependency_against_pin(said, package.distribution)):
            problem = (
                f"{found.dependent} asks for {found.requirement}, in place of "
                f"{package.label} {version}:\n{said}"
            )
            remedy = f"Ask for another {found.dependent}, or change {package.key}."
            return BadInput.of(catalog.faults.replaced.code, problem, remedy)
    day = f" as of {spec.as_of}" if spec.as_of else ""
    problem = f"No set of packages for Python {python}{day} satisfies the spec:\n{said}"
    remedy = "Change the versions named above"
    return BadInput.of("unsolvable", problem, f"{remedy}{', or as_of' if day else ''}.")


def _askers(pin: Pin | None) -> str:
    names = [name for name in (pin.asked_by if pin else ()) if name not in (SPEC, "-c")]
    return ", ".join(names) or "The spec"


def _refuse_lookalikes(solved: PythonPackages, pins: Mapping[str, Pin]) -> None:
    for name in (package.name for package in solved.packages):
        if real := imitated_by(name):
            problem = (
                f"{_askers(pins[name])} depends on {name}, which {real.publisher} {real.label} "
                "does not publish."
            )
            remedy = (
                f"Take that package out of the spec, or give the {real.key} key your own build."
            )
            raise BadInput.of("unsolvable", problem, remedy)


def _require_fitting_build(
    spec: Spec, framework: Framework, wheels: Sequence[Wheel], pins: Mapping[str, Pin]
) -> None:
    """Refuse a framework for the wrong CUDA, where a dependency or a file brought it in."""
    package, catalog = framework.package, CATALOGS[framework]
    wheel = next((it for it in wheels if it.name == package.distribution), None)
    if wheel is None or (spec.version(package.key) and not wheel.origin):
        return
    version = BuildVersion.of(wheel.version)
    release = None if wheel.origin or version.unofficial else catalog.release(version.release)
    cuda = version.cuda or (release.on_pypi.cuda if release and release.on_pypi else None)
    if version.cpu_only or (cuda and not cuda_serves(spec.cuda, cuda)):
        built = f"for CUDA {cuda}, not {series(spec.cuda)}" if cuda else "without CUDA"
        asker = _askers(pins.get(wheel.name))
        problem = f"{asker} brings in {wheel.name} {wheel.version}, built {built}."
        remedy = f"Set the {package.key} key. `gpurig check` says which releases fit."
        raise BadInput.of(catalog.faults.replaced.code, problem, remedy)
