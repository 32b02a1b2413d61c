"""Resolves Python packages, and the build requirements of each package that has no wheel."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

from gpurig.findings import BadInput
from gpurig.frameworks import CATALOGS, PACKAGES
from gpurig.lock.build_failures import build_failure
from gpurig.lock.extensions import recognise
from gpurig.lock.metadata import Metadata, read_build_system, wheel_metadata
from gpurig.lock.model import Archive, PythonPackages, Source, Wheel
from gpurig.lock.pypi import index_addresses, pin_release, supported_tags
from gpurig.lock.sources.compile_inputs import imported_modules
from gpurig.lock.uv import IndexFile, NeedsMetadata, NoSolution, Pin, RefusedMetadata, Release, Uv
from gpurig.store.store import Store

MOST_SDISTS = 500
# How deeply build requirements may nest when they have no wheels themselves.
_MAX_BUILD_DEPTH = 3
# From this many exact pins on, one look-up of all their files is cheaper than restarting uv.
_MIN_PINS_FOR_LOOK_UP = 10
_EXACT = re.compile(r"([\w-]+)==([\w.]+)")
# Old setup.py files import these packages without declaring them.
_COMMONLY_UNDECLARED = ("cython", "numpy", "pybind11")
# A compiled module has to be built against the very version that it will run with.
_FRAMEWORKS = [it.package.distribution for it in CATALOGS]
_BINARY_INTERFACES = ("numpy", *_FRAMEWORKS)


@dataclass(frozen=True)
class SourceMetadata:
    """The result of asking a source package's build backend for its metadata, in the sandbox."""

    # The text of the METADATA file, or None if the backend failed.
    metadata: str | None
    # The further build requirements that the backend asked for.
    wants: tuple[str, ...]
    log: str


Describe = Callable[[Sequence[Source]], Sequence[SourceMetadata]]


@dataclass(frozen=True)
class ResolveRequest:
    requests: Sequence[str]
    constraints: Sequence[str] = ()
    # The packages that come from elsewhere, so that no index is asked for them.
    excludes: Sequence[str] = ()
    # The versions to keep wherever they still fit, by package.
    preferred: Mapping[str, str] = field(default_factory=dict)
    # The sha256 hashes that a package's file may have, by package.
    hashes: Mapping[str, Sequence[str]] = field(default_factory=dict)


class PythonSolver:
    """Drives uv, and supplies the metadata that uv cannot get without running a package's code.

    `describe` gets that metadata in the sandbox. `kept` holds the files of an earlier lock, which
    are reused where they still fit.
    """

    def __init__(self, uv: Uv, store: Store, describe: Describe, kept: Sequence[Archive]) -> None:
        self._uv, self._store, self._describe, self._kept = uv, store, describe, kept
        # A release that has not been described yet counts as having no dependencies.
        self._metadata: dict[Release, dict[str, object]] = {}
        self._looked_up: set[Release] = set()
        self._sources: dict[Release, Source] = {}
        self._builds: dict[tuple[object, ...], PythonPackages] = {}
        # The image's packages that no index supplies, by name: conda's, and the project's wheels.
        self.from_conda: set[str] = set()
        self.direct_wheels: dict[str, tuple[Wheel, Metadata]] = {}

    def solve(
        self, question: ResolveRequest, depth: int = 0
    ) -> tuple[PythonPackages, dict[str, Pin]]:
        """Resolve the request and pin every file.

        Each new sdist is described, and the request is resolved again with its dependencies, until
        no further sdist appears.
        """
        while True:
            pins = self.resolve(question)
            versions = {name: pin.version for name, pin in pins.items() if pin.version}
            files = self._pin_files(versions, question)
            sdists = {(it.name, it.version): it for it in files if not it.file.endswith(".whl")}
            new = {key: it for key, it in sdists.items() if key not in self._sources}
            if not new:
                wheels = (Wheel(**dict(it)) for it in files if it.file.endswith(".whl"))
                sources = tuple(self._sources[release] for release in sdists)
                return PythonPackages(wheels=tuple(wheels), sources=sources), pins
            self.fetch(list(new.values()))
            bare = [Source(**dict(it), build=PythonPackages()) for it in new.values()]
            for release, (source, metadata) in zip(
                new, self.prepare(bare, versions, depth), strict=True
            ):
                self._sources[release] = source
                self._record_metadata(release, metadata)

    def solve_to_wheels(
        self, question: ResolveRequest
    ) -> tuple[list[Wheel], dict[str, Pin]] | None:
        """Do as `solve`, but return None in place of describing an sdist."""
        pins = self.resolve(question)
        versions = {name: pin.version for name, pin in pins.items() if pin.version}
        files = self._pin_files(versions, question)
        if all(it.file.endswith(".whl") for it in files):
            return [Wheel(**dict(it)) for it in files], pins
        return None

    def _pin_files(self, versions: Mapping[str, str], question: ResolveRequest) -> list[Archive]:
        kept = self._kept_wheels(versions, question)
        offered = self._uv.offers(it for it in versions.items() if it not in kept)
        python, hashes = self._uv.python, question.hashes
        return [
            pin_release(it, offers, python, self._kept, hashes.get(it[0], ()), self._store)
            for it, offers in sorted((offered | kept).items())
        ]

    def _kept_wheels(
        self, versions: Mapping[str, str], question: ResolveRequest
    ) -> dict[Release, list[IndexFile]]:
        """Return the earlier lock's wheels that still serve, for which no index need be asked."""
        tags = set(supported_tags(self._uv.python))
        return {
            (it.name, it.version): [IndexFile(it.file, "", it.size, it.sha256)]
            for it in self._kept
            if isinstance(it, Wheel) and versions.get(it.name) == it.version
            if not (it.origin or self._uv.indexes or it.name in question.hashes)
            if tags & parse_wheel_filename(it.file)[3]
        }

    def resolve(self, question: ResolveRequest) -> dict[str, Pin]:
        """Choose versions without running any package's code.

        Without an as_of date, a solution made only of wheels is preferred. With one, sdists count
        equally, as they did for pip on that date.
        """
        preferred = [f"{name}=={version}" for name, version in question.preferred.items()]
        resolve = partial(self._resolve_leniently, question, preferred)
        if not self._uv.as_of:
            try:
                return resolve(only_wheels=True)
            except NoSolution:
                pass
        self._note_pinned_sdists(question)
        while True:
            try:
                return resolve(only_wheels=False)
            except NeedsMetadata as needed:
                if needed.release in self._metadata or len(self._metadata) > MOST_SDISTS:
                    name, version = needed.release
                    raise NoSolution(f"The sdist of {name} {version} cannot be used.") from None
                self._metadata[needed.release] = {"requires-dist": []}

    def _resolve_leniently(
        self, question: ResolveRequest, preferred: Sequence[str], only_wheels: bool
    ) -> dict[str, Pin]:
        asked = (question.requests, question.constraints, question.excludes, preferred)
        while True:
            try:
                return self._uv.resolve(*asked, self._metadata, only_wheels)
            except RefusedMetadata as refused:
                if not self._read_leniently(refused.release):
                    raise

    def _read_leniently(self, release: Release) -> bool:
        """Read metadata that uv refuses but old pip accepted. Return False if already tried."""
        if release in self._metadata:
            return False
        offers = self._uv.offers([release])[release]
        pin = pin_release(release, offers, self._uv.python, self._kept, (), self._store)
        self._metadata[release] = {"requires-dist": []}
        if pin.file.endswith(".whl"):
            self.fetch([pin])
            self._record_metadata(release, wheel_metadata(self._store.path(pin), pin.file))
        return True

    def _record_metadata(self, release: Release, metadata: Metadata) -> None:
        self._metadata[release] = {
            "requires-dist": metadata.requires,
            "provides-extra": metadata.extras,
        }

    def _note_pinned_sdists(self, question: ResolveRequest) -> None:
        """Find in one look-up the pinned releases that have no wheel.

        Otherwise uv has to be restarted for each of them, and a `pip freeze` can pin dozens.
        """
        exact = filter(None, map(_EXACT.fullmatch, question.requests))
        releases = {(it[1], it[2]) for it in exact if it[1] not in question.excludes}
        if len(new := releases - self._looked_up) >= _MIN_PINS_FOR_LOOK_UP:
            for release, offers in self._uv.offers(sorted(new)).items():
                if not any(offer.file.endswith(".whl") for offer in offers):
                    self._metadata.setdefault(release, {"requires-dist": []})
            self._looked_up |= new

    def fetch(self, packages: Sequence[Archive]) -> None:
        self._store.ensure(packages, partial(index_addresses, uv=self._uv))

    def prepare(
        self, sources: Sequence[Source], beside: Mapping[str, str], depth: int = 0
    ) -> list[tuple[Source, Metadata]]:
        """Return each source with its build requirements pinned, and with its metadata.

        `beside` holds the versions of the packages that the sources will be installed with.
        """
        read = [read_build_system(self._store.path(it), it.file, it.subdirectory) for it in sources]
        needs = {number: set(it.build_needs) for number, it in enumerate(read)}
        installed, sources = {*beside, *self.from_conda, *self.direct_wheels}, list(sources)
        for number, system in enumerate(read if depth == 0 else ()):
            extension = recognise(sources[number], system, installed, self._store)
            sources[number] = sources[number].model_copy(update={"extension": extension})
            if extension:
                # An attempt at an extension is slow, so its script's imports are given at once.
                imported = set(map(canonicalize_name, imported_modules(system.setup_script)))
                imported |= {canonicalize_name("numpy")} if extension.framework else set()
                needs[number] |= imported & {*beside, *_COMMONLY_UNDECLARED}
        done, failures = {}, []
        while needs:
            attempts = {
                number: self._with_build(sources[number], required, beside, depth).model_copy(
                    update={"compiles": read[number].compiles}
                )
                for number, required in needs.items()
            }
            results = self._describe(list(attempts.values()))
            for (number, source), described in zip(attempts.items(), results, strict=True):
                if more := _further_needs(source, described, beside) - needs[number]:
                    needs[number] |= more
                    continue
                del needs[number]
                if described.metadata:
                    done[number] = source, Metadata.parse(described.metadata)
                else:
                    failures.append(build_failure(source, described.log, self._uv.as_of))
        if failures:
            raise BadInput(*failures)
        return [done[number] for number in range(len(sources))]

    def _with_build(
        self, source: Source, needs: set[str], beside: Mapping[str, str], depth: int
    ) -> Source:
        """Return the source with the build requirements `needs` resolved and fetched."""
        earlier = (it for it in self._kept if isinstance(it, Source) and it.file == source.file)
        preferred = {
            **beside,
            **{it.name: it.version for old in earlier for it in old.build.packages},
        }
        preferred |= {name: beside[name] for name in _BINARY_INTERFACES if name in beside}
        own_wheels: list[Wheel] = []
        excludes = sorted(self.from_conda) if source.extension else []
        if source.extension and source.extension.framework:
            # Whichever version the source asks for, it is built against the image's.
            name = PACKAGES[source.extension.framework].distribution
            needs = {name, *(it for it in needs if _name(it) != name)}
            if name in self.direct_wheels:
                wheel, metadata = self.direct_wheels[name]
                named = {"name": name, "version": metadata.version}
                own_wheels, excludes = [wheel.model_copy(update=named)], [*excludes, name]
                needs |= set(metadata.requires)
        frameworks = set(_FRAMEWORKS) & set(beside) & set(map(_name, needs))
        needs = needs | {f"{name}=={beside[name]}" for name in frameworks}
        key = (tuple(sorted(needs)), tuple(sorted(preferred.items())), tuple(excludes))
        if key not in self._builds:
            try:
                if depth == _MAX_BUILD_DEPTH:
                    raise NoSolution("Its build needs have no wheels, and need one another.")
                question = ResolveRequest(sorted(needs), excludes=excludes, preferred=preferred)
                self._builds[key] = self.solve(question, depth + 1)[0]
            except NoSolution as error:
                raise NoSolution(f"To build {source.file}: {error}") from None
            self.fetch(self._builds[key].packages)
        build = self._builds[key]
        build = build.model_copy(update={"wheels": (*build.wheels, *own_wheels)})
        return source.model_copy(update={"build": build})


def _name(requirement: str) -> str:
    return canonicalize_name(re.split(r"[^\w.-]", requirement)[0])


def _further_needs(
    source: Source, described: SourceMetadata, beside: Mapping[str, str]
) -> set[str]:
    """Return the build requirements that the backend asked for or failed to import."""
    present = {it.name: it.version for it in source.build.packages}
    more = set()
    for required in described.wants:
        try:
            parsed = Requirement(required)
        except InvalidRequirement:
            continue
        version = present.get(canonicalize_name(parsed.name))
        if not parsed.url and not (
            version and parsed.specifier.contains(version, prereleases=True)
        ):
            more.add(str(parsed))
    # A name is never guessed from an import, unless the environment has that package anyway.
    for module in (
        [] if described.metadata else re.findall(r"No module named '(\w+)", described.log)
    ):
        name = canonicalize_name(module)
        if name != source.name and (name in beside or name in _COMMONLY_UNDECLARED):
            more.add(name)
    return more
