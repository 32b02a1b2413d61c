"""The lock file's format. It names no server, so it works behind any mirror."""

import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC
from typing import TYPE_CHECKING, Annotated, Any, Final, Literal

from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, Field

from gpurig.frameworks import PACKAGES
from gpurig.spec.model import SpecData, custom_builds
from gpurig.toolkits import DEBIAN_SOURCES, INSTALLERS, TOOLKITS, needs_debs
from gpurig.toolkits.base import DebianPackages
from gpurig.toolkits.conda import TOOLKIT, TOOLKIT_VERSION

FORMAT: Final = 1
RELEASE_SUITE: Final = "bookworm"
SECURITY_SUITE: Final = "bookworm-security"
_LAYERS = {
    "cuda": re.compile(r"cudatoolkit|cuda-.*|lib(cu(blas|fft|rand|solver|sparse)|nv(jit|ptx)).*"),
    "cudnn": re.compile(r"(lib)?cudnn.*"),
    "nccl": re.compile(r"nccl"),
}

Suite = Literal["bookworm", "bookworm-security"]
# A lock can come from anyone, and these become paths, addresses and arguments.
_WORD = r"[A-Za-z0-9_][A-Za-z0-9_.+:~!%-]*"
Word = Annotated[str, Field(pattern=rf"^{_WORD}$")]
RelativePath = Annotated[str, Field(pattern=rf"^{_WORD}(/{_WORD})*$")]
Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
# An image carries its lock, so one that a JSON formatter has touched must give the same bytes.
Moment = Annotated[AwareDatetime, AfterValidator(lambda moment: moment.astimezone(UTC))]
Commit = Annotated[str, Field(pattern=r"^[0-9a-f]{40,64}$")]
Day = Annotated[str, Field(pattern=r"^[0-9]{4}-[0-9]{2}-[0-9]{2}$")]

# The one folder at the top of a tar that gpurig makes of a source.
SOURCE_FOLDER = "source"


def _in_order(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _in_order(item) for key, item in sorted(value.items())}
    return [_in_order(item) for item in value] if isinstance(value, list) else value


_SORTED = AfterValidator(_in_order)


if TYPE_CHECKING:
    InstallerName = str
    ToolkitWithDebs = str
else:
    InstallerName = Literal[tuple(INSTALLERS)]
    ToolkitWithDebs = Literal[tuple(filter(needs_debs, TOOLKITS))]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Package(Record):
    name: Word
    version: Word
    file: RelativePath
    size: int = Field(ge=0)
    sha256: Sha256


class Deb(Package):
    suite: Suite


class CondaPackage(Package):
    channel: Word
    subdir: Word

    @property
    def layer(self) -> str:
        return next(
            (layer for layer, names in _LAYERS.items() if names.fullmatch(self.name)), "python"
        )


class Archive(Package):
    """A repository, a folder or an image is kept as a tar that gpurig makes of it."""

    # A path, an address or git+ADDRESS@REF, without credentials. None means a package index.
    origin: str | None = None
    commit: Commit | None = None


class Wheel(Archive):
    pass


class Source(Archive):
    """A Python package whose wheel is built in the sandbox."""

    subdirectory: RelativePath | None = None
    # Where in the project's folder Python reads it from, for a line with -e.
    editable: str | None = None
    # A compiler, or that and the toolkit.
    compiles: Literal["c", "cuda"] | None = None
    build: "PythonPackages"


class PythonPackages(Record):
    wheels: tuple[Wheel, ...] = ()
    sources: tuple[Source, ...] = ()

    @property
    def packages(self) -> tuple[Wheel | Source, ...]:
        return (*self.wheels, *self.sources)

    def build_needs(self) -> Iterator[Wheel | Source]:
        for source in self.sources:
            yield from source.build.packages
            yield from source.build.build_needs()


class Overlap(Record):
    """Two wheels that differ in files of the same name. The loser's copies are left out."""

    winner: Word
    loser: Word
    count: int
    example: str


class Base(Archive):
    """An image. Its `version` is its ID, the digest of its configuration."""

    layers: tuple[Sha256, ...]
    # NAME@sha256:DIGEST, by which a registry serves it.
    reference: str | None = None
    is_debian_12: bool = False
    env: tuple[str, ...] = ()


@dataclass(frozen=True)
class PinnedFile:
    file: str
    size: int | None
    sha256: str


class Installer(Record):
    """NVIDIA publishes no sizes, and no hash for a .deb. The first download supplies that."""

    name: InstallerName
    version: Word
    file: Word
    size: int | None = Field(ge=0)
    sha256: Sha256 | None

    @property
    def pinned(self) -> PinnedFile:
        assert self.sha256, f"{self.file} has not been downloaded yet"
        return PinnedFile(self.file, self.size, self.sha256)


class DebianLock(Record):
    requests: tuple[str, ...]
    # When each suite's index was published.
    dates: Annotated[dict[Suite, Moment], _SORTED] = Field(min_length=1)
    base: tuple[Deb, ...]
    extra: tuple[Deb, ...]
    # Debian's toolkit, or what the runfile needs in order to run. Neither is installed by dpkg.
    toolkit_source: ToolkitWithDebs | None = None
    toolkit: tuple[Deb, ...] = ()
    # Those of `extra` that a relock added, which lie in a layer of their own.
    added: tuple[Word, ...] = ()


class CondaLock(Record):
    requests: tuple[str, ...]
    packages: tuple[CondaPackage, ...]
    as_of: Day | None = None

    def package(self, name: str) -> CondaPackage:
        return {package.name: package for package in self.packages}[name]


class PypiLock(Record):
    requests: tuple[str, ...]
    wheels: tuple[Wheel, ...]
    sources: tuple[Source, ...] = ()
    as_of: Day | None = None
    # A digest of what else the solver was given: requirements files, and what conda provides.
    given: Sha256 | None = None
    overlaps: tuple[Overlap, ...] = ()
    # The wheels that a relock added, which lie in a layer of their own.
    added: tuple[Word, ...] = ()
    # The system libraries that wheels load, each with one of those wheels.
    libraries: Annotated[dict[Word, Word], _SORTED] = {}

    @property
    def installed(self) -> PythonPackages:
        return PythonPackages(wheels=self.wheels, sources=self.sources)


class LockedStep(Record):
    name: Word
    source: Archive | None = None
    run: tuple[str, ...]
    # A digest of what its build-only packages were solved from.
    given: Sha256
    debs: tuple[Deb, ...] = ()
    conda: CondaLock | None = None
    python: PythonPackages = PythonPackages()


class Lock(Record):
    format: Literal[1]
    spec_sha256: Sha256
    spec: Annotated[SpecData, _SORTED]
    debian: DebianLock
    conda: CondaLock
    pypi: PypiLock
    # The sha256 of each of the user's own dotfiles; None where gpurig's are used.
    dotfiles: Annotated[dict[str, Sha256], _SORTED] | None
    # Left out of the file where they do not apply.
    compiler: CondaLock | None = None
    installer: Installer | None = None
    # For sources and steps, where the image has no compiler of its own.
    build_compiler: CondaLock | None = None
    steps: tuple[LockedStep, ...] = ()
    files: Archive | None = None
    base: Base | None = None
    # The sha256 of what was read on this machine: the requirements, and each file or folder.
    inputs: Annotated[dict[str, Sha256], _SORTED] = {}
    # The frameworks and patches that shape the image. See `frameworks.IMPLIED_FEATURES`.
    features: tuple[Word, ...] = ()

    @property
    def python(self) -> str:
        return self.conda.package("python").version

    @property
    def cuda(self) -> str:
        if self.installer:
            return self.installer.version
        versions = {it.name: it.version for it in (*self.conda.packages, *self.debian.toolkit)}
        if source := self.debian_toolkit:
            return versions[source.names[0]].partition("~")[0]
        return versions.get(TOOLKIT) or versions[TOOLKIT_VERSION]

    @property
    def gpus(self) -> list[str]:
        return self.listed("gpus")

    def listed(self, key: str) -> list[str]:
        """One of the spec's lists."""
        items = self.spec.get(key)
        return [it for it in items if isinstance(it, str)] if isinstance(items, list) else []

    @property
    def debian_toolkit(self) -> DebianPackages | None:
        """The source of the toolkit, if it is unpacked from Debian's packages."""
        return DEBIAN_SOURCES.get(self.debian.toolkit_source or "")

    @property
    def parts(self) -> set[str]:
        """The packages and features that an environment has, by which checks are chosen."""
        names = {it.name for kind, it in self.pins() if kind in ("deb", "conda", "wheel")}
        names |= {f"key:{key}" for key in self.spec}
        names |= {"debian-base"} if self.base is None else set()
        names |= {"built-wheels"} if self.pypi.sources else set()
        custom = custom_builds(self.spec)
        names -= {PACKAGES[key].distribution for key in custom}
        return names | {f"own-{key}" for key in custom}

    def wheel(self, name: str) -> Wheel | None:
        return next((wheel for wheel in self.pypi.wheels if wheel.name == name), None)

    def pins(self) -> Iterator[tuple[str, Package | Installer]]:
        """Every package, with the name of its kind."""
        # On a base of the user's, Debian's own is only the sandbox.
        yield from (("build-deb" if self.base else "deb", deb) for deb in self.debian.base)
        yield from (("deb", deb) for deb in self.debian.extra)
        yield from (("toolkit-deb", deb) for deb in self.debian.toolkit)
        yield from (("conda", package) for package in self.conda.packages)
        yield from (("compiler", it) for it in (self.compiler.packages if self.compiler else ()))
        yield from (("installer", it) for it in filter(None, [self.installer]))
        yield from (("wheel", wheel) for wheel in self.pypi.wheels)
        yield from (("source", source) for source in self.pypi.sources)
        yield from (("step", step.source) for step in self.steps if step.source)
        yield from (("files", it) for it in filter(None, [self.files]))
        yield from (("base", it) for it in filter(None, [self.base]))
        yield from {(kind, it.sha256): (kind, it) for kind, it in self._build_only()}.values()

    def _build_only(self) -> Iterator[tuple[str, Package]]:
        needs = list(self.pypi.installed.build_needs())
        for step in self.steps:
            yield from (("build-deb", deb) for deb in step.debs)
            needs += [*step.python.packages, *step.python.build_needs()]
        for conda in filter(None, [self.build_compiler, *(step.conda for step in self.steps)]):
            yield from (("build-conda", package) for package in conda.packages)
        yield from (
            ("build-wheel" if isinstance(it, Wheel) else "build-source", it) for it in needs
        )


def json_sha256(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
