"""Defines the lock file's format. A lock names no package server, so it works with any mirror."""

import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC
from typing import TYPE_CHECKING, Annotated, Any, Final, Literal

from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, Field

from gpurig.frameworks import FRAMEWORKS, PACKAGES, enabled_frameworks
from gpurig.frameworks.base import Package as FrameworkPackage
from gpurig.spec.model import SpecData, custom_builds
from gpurig.toolkits import DEBIAN_SOURCES, INSTALLERS, TOOLKITS, needs_debs
from gpurig.toolkits.base import DebianPackages
from gpurig.toolkits.conda import TOOLKIT, TOOLKIT_VERSION
from gpurig.versions import CONDA_TAG, series

FORMAT: Final = 1
RELEASE_SUITE: Final = "bookworm"
SECURITY_SUITE: Final = "bookworm-security"
# The conda packages of each image layer, by name. All others go in the python layer.
_LAYERS = {
    "cuda": re.compile(r"cudatoolkit|cuda-.*|lib(cu(blas|fft|rand|solver|sparse)|nv(jit|ptx)).*"),
    "cudnn": re.compile(r"(lib)?cudnn.*"),
    "nccl": re.compile(r"nccl"),
}

# A feature of a lock: the toolkit links to the libraries of these wheels, and has no second copy.
LINKED_LIBRARIES: Final = "linked-cuda-libraries"
# A feature of a lock: its local files are those that git sees, with their own modes and bytes.
EXACT_FILES: Final = "exact-files"
_LIBRARY_WHEELS = re.compile(r"nvidia-(cu(blas|fft|rand|solver|sparse)|nvjitlink)(-cu[0-9]+)?")

Suite = Literal["bookworm", "bookworm-security"]
# A lock can come from anyone, and its values become paths, URLs and command arguments, so the
# characters that they may hold are restricted.
_WORD = r"[A-Za-z0-9_][A-Za-z0-9_.+:~!%-]*"
Word = Annotated[str, Field(pattern=rf"^{_WORD}$")]
RelativePath = Annotated[str, Field(pattern=rf"^{_WORD}(/{_WORD})*$")]
ProjectPath = Annotated[str, AfterValidator(lambda path: _inside(path))]
Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
# An image contains its lock, so a lock that a JSON formatter has rewritten must serialize to the
# same bytes. For that reason times are converted to UTC, and `_SORTED` sorts keys.
Moment = Annotated[AwareDatetime, AfterValidator(lambda moment: moment.astimezone(UTC))]
Commit = Annotated[str, Field(pattern=r"^[0-9a-f]{40,64}$")]
Day = Annotated[str, Field(pattern=r"^[0-9]{4}-[0-9]{2}-[0-9]{2}$")]

# The name of the single top-level folder in a tar that gpurig makes of a source.
SOURCE_FOLDER = "source"


def _inside(path: str) -> str:
    if {"", ".", ".."} & set(path.split("/")):
        raise ValueError("it is no path within the project")
    return path


def _with_sorted_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_sorted_keys(item) for key, item in sorted(value.items())}
    return [_with_sorted_keys(item) for item in value] if isinstance(value, list) else value


_SORTED = AfterValidator(_with_sorted_keys)


if TYPE_CHECKING:
    InstallerName = str
    ToolkitWithDebs = str
else:
    InstallerName = Literal[tuple(INSTALLERS)]
    ToolkitWithDebs = Literal[tuple(filter(needs_debs, TOOLKITS))]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Package(Record):
    """A file that is pinned by its size and sha256."""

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
        """The name of the image layer that this package is installed in."""
        return next(
            (layer for layer, names in _LAYERS.items() if names.fullmatch(self.name)), "python"
        )


class Archive(Package):
    """A pinned file that is neither a .deb nor a conda package.

    A repository, a folder or an image is pinned as a tar that gpurig makes of it.
    """

    # Where the file came from: a path, a URL or git+URL@REF, without credentials. It is None for a
    # file from a package index.
    origin: str | None = None
    commit: Commit | None = None


class Wheel(Archive):
    pass


class Extension(Record):
    """How a source is built as an extension. A source without this is an ordinary package."""

    # The framework that it is compiled against.
    framework: Word | None = None
    nvcc: bool = False
    # Whether a wheel without GPU code would be a silent fallback to the CPU.
    has_kernels: bool = False
    # The environment variables that its setup script reads.
    variables: tuple[str, ...] = ()
    # For a folder of the project, the hash of those of its files that the build gets.
    inputs: Sha256 | None = None

    @property
    def needs_tools(self) -> bool:
        """Whether the lock's compiler for extensions builds it, and not the ordinary one."""
        return self.nvcc or self.framework is not None


class Source(Archive):
    """A Python package whose wheel is built in the sandbox."""

    subdirectory: RelativePath | None = None
    # For a requirement with -e, the place in the project's folder that Python imports it from.
    editable: str | None = None
    # What the build needs: "c" for a compiler, and "cuda" for a compiler and the CUDA toolkit.
    compiles: Literal["c", "cuda"] | None = None
    # The pinned build requirements.
    build: "PythonPackages"
    extension: Extension | None = None


class PythonPackages(Record):
    wheels: tuple[Wheel, ...] = ()
    sources: tuple[Source, ...] = ()

    @property
    def packages(self) -> tuple[Wheel | Source, ...]:
        return (*self.wheels, *self.sources)

    def build_needs(self) -> Iterator[Wheel | Source]:
        """Yield the build requirements of every source, and recursively those of theirs."""
        for source in self.sources:
            yield from source.build.packages
            yield from source.build.build_needs()


Source.model_rebuild()


class Overlap(Record):
    """Two wheels that install different content at `count` paths. The winner's files are used."""

    winner: Word
    loser: Word
    count: int
    example: str


class Base(Archive):
    """The user's base image. Its `version` is the image ID, the digest of its configuration."""

    layers: tuple[Sha256, ...]
    # The reference NAME@sha256:DIGEST, by which a registry serves the image.
    reference: str | None = None
    is_debian_12: bool = False
    env: tuple[str, ...] = ()


@dataclass(frozen=True)
class PinnedFile:
    file: str
    size: int | None
    sha256: str


class Installer(Record):
    """NVIDIA's installer for the CUDA toolkit.

    NVIDIA publishes no sizes, and no hash for a .deb, so `size` and `sha256` can be None. The first
    download of an installer that has no hash supplies both.
    """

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
    # `toolkit` holds Debian's CUDA toolkit, or the tools that NVIDIA's runfile needs in order to
    # run. dpkg installs neither in the image.
    toolkit_source: ToolkitWithDebs | None = None
    toolkit: tuple[Deb, ...] = ()
    # The names of the packages in `extra` that a relock added. They get a separate layer.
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
    # A digest of the solver's other inputs, such as requirements files and the Python packages from
    # conda. If it changes, the packages are resolved again.
    given: Sha256 | None = None
    overlaps: tuple[Overlap, ...] = ()
    # The names of the wheels that a relock added. The small ones get a separate layer.
    added: tuple[Word, ...] = ()
    # Maps each system library that the wheels load to the name of one wheel that loads it.
    libraries: Annotated[dict[Word, Word], _SORTED] = {}
    # For each package, those that depend on it. "the-spec" stands for the user's own requests.
    required_by: Annotated[dict[Word, tuple[Word, ...]], _SORTED] = {}

    @property
    def installed(self) -> PythonPackages:
        return PythonPackages(wheels=self.wheels, sources=self.sources)


class LockedStep(Record):
    """A build step, with its source and the packages that are present only while it runs."""

    name: Word
    source: Archive | None = None
    run: tuple[str, ...]
    # A digest of the inputs from which the step's build-only packages were resolved.
    given: Sha256
    debs: tuple[Deb, ...] = ()
    conda: CondaLock | None = None
    python: PythonPackages = PythonPackages()


class BorrowedNvcc(Record):
    """The nvcc for a toolkit that has none, from either Debian or conda-forge."""

    release: Annotated[str, Field(pattern=r"^[0-9]+\.[0-9]+$")]
    debs: tuple[Deb, ...] = ()
    conda: tuple[CondaPackage, ...] = ()


class Lock(Record):
    format: Literal[1]
    spec_sha256: Sha256
    spec: Annotated[SpecData, _SORTED]
    debian: DebianLock
    conda: CondaLock
    pypi: PypiLock
    # The sha256 of each of the user's dotfiles, or None if gpurig's default dotfiles are used.
    dotfiles: Annotated[dict[str, Sha256], _SORTED] | None
    # The remaining fields are left out of the file when they have their default values.
    compiler: CondaLock | None = None
    installer: Installer | None = None
    # The compiler that builds sources and steps when the image itself has no compiler.
    build_compiler: CondaLock | None = None
    steps: tuple[LockedStep, ...] = ()
    files: Archive | None = None
    base: Base | None = None
    # The sha256 of each input from the user's disk: the requirements, and each file or folder.
    inputs: Annotated[dict[str, Sha256], _SORTED] = {}
    # The frameworks, patches and rules that shape the image. See `frameworks.IMPLIED_FEATURES`.
    features: tuple[Word, ...] = ()
    # The whole of the sandbox in which bridges are compiled.
    bridge_compiler: tuple[Deb, ...] = ()
    nvcc: BorrowedNvcc | None = None
    # The gcc and ninja that build extensions. With `runtime_compiler`, `compiler` holds them
    # instead, and they stay in the image with nvcc.
    extension_compiler: CondaLock | None = None
    runtime_compiler: bool = False
    # A hash of the names of the Debian and conda packages, which shows that none has been lost.
    system_names: Sha256 | None = None
    # The empty folders among `files`, which a clone of the project would lack.
    empty_folders: tuple[ProjectPath, ...] = ()

    @property
    def python(self) -> str:
        return self.conda.package("python").version

    @property
    def cuda(self) -> str:
        """The version of the pinned CUDA toolkit, whichever source it comes from."""
        if self.installer:
            return self.installer.version
        versions = {it.name: it.version for it in (*self.conda.packages, *self.debian.toolkit)}
        if source := self.debian_toolkit:
            return versions[source.names[0]].partition("~")[0]
        return versions.get(TOOLKIT) or versions[TOOLKIT_VERSION]

    @property
    def nvcc_release(self) -> str:
        """The release of the nvcc that compiles extensions."""
        return self.nvcc.release if self.nvcc else series(self.cuda)

    @property
    def extensions(self) -> list[Source]:
        return [it for it in self.pypi.sources if it.extension]

    @property
    def gpus(self) -> list[str]:
        return self.listed("gpus")

    def listed(self, key: str) -> list[str]:
        """Return the strings in the spec's list `key`, or an empty list if it has no such list."""
        items = self.spec.get(key)
        return [it for it in items if isinstance(it, str)] if isinstance(items, list) else []

    @property
    def debian_toolkit(self) -> DebianPackages | None:
        """The toolkit's source if the toolkit is unpacked from Debian's packages, or else None."""
        return DEBIAN_SOURCES.get(self.debian.toolkit_source or "")

    @property
    def parts(self) -> set[str]:
        """The names of the environment's packages and traits, which decide the checks to run."""
        names = {it.name for kind, it in self.pins() if kind in ("deb", "conda", "wheel")}
        names |= {f"key:{key}" for key in self.spec}
        names |= {"debian-base"} if self.base is None else set()
        names |= {"built-wheels"} if self.pypi.sources else set()
        custom = custom_builds(self.spec)
        names -= {PACKAGES[key].distribution for key in custom}
        names |= {it.distribution for it in self._from_conda()}
        for framework in enabled_frameworks(self.features):
            names |= (
                {f"on-gpu:{framework.name}"} if framework.runs_on_a_gpu(names, self.cuda) else set()
            )
        return names | {f"own-{key}" for key in custom}

    def _from_conda(self) -> Iterator[FrameworkPackage]:
        """Yield the frameworks and companions that the spec takes from conda-forge, by +conda."""
        installed = {it.name for it in self.conda.packages}
        for framework in FRAMEWORKS:
            if str(self.spec.get(framework.name)).endswith(f"+{CONDA_TAG}"):
                yield from (it for it in framework.packages if installed & set(it.conda_names))

    def wheel_of(self, package: FrameworkPackage) -> Wheel | None:
        """The wheel that holds a framework, whichever of its distributions that is."""
        return next((it for it in self.pypi.wheels if package.is_held_by(it.name)), None)

    @property
    def library_wheels(self) -> tuple[Wheel, ...]:
        """NVIDIA's wheels of the big libraries that a toolkit has as well."""
        return tuple(it for it in self.pypi.wheels if _LIBRARY_WHEELS.fullmatch(it.name))

    def wheel(self, name: str) -> Wheel | None:
        return next((wheel for wheel in self.pypi.wheels if wheel.name == name), None)

    def pins(self) -> Iterator[tuple[str, Package | Installer]]:
        """Yield every pinned package with its kind, such as "deb", "wheel" or "build-conda"."""
        # With the user's base image, the Debian base serves only as the build sandbox.
        yield from (("build-deb" if self.base else "deb", deb) for deb in self.debian.base)
        yield from (("deb", deb) for deb in self.debian.extra)
        yield from (("toolkit-deb", deb) for deb in self.debian.toolkit)
        yield from (("conda", package) for package in self.conda.packages)
        yield from (("compiler", it) for it in (self.compiler.packages if self.compiler else ()))
        if self.nvcc:
            prefix = "nvcc" if self.runtime_compiler else "build"
            yield from ((f"{prefix}-deb", it) for it in self.nvcc.debs)
            yield from ((f"{prefix}-conda", it) for it in self.nvcc.conda)
        yield from (("installer", it) for it in filter(None, [self.installer]))
        yield from (("wheel", wheel) for wheel in self.pypi.wheels)
        yield from (("source", source) for source in self.pypi.sources)
        yield from (("step", step.source) for step in self.steps if step.source)
        yield from (("files", it) for it in filter(None, [self.files]))
        yield from (("base", it) for it in filter(None, [self.base]))
        yield from {(kind, it.sha256): (kind, it) for kind, it in self._build_only()}.values()

    def _build_only(self) -> Iterator[tuple[str, Package]]:
        """Yield the packages that are needed only to build sources and steps, with repeats."""
        packages = list(self.pypi.installed.build_needs())
        yield from (("build-deb", it) for it in self.bridge_compiler)
        for step in self.steps:
            yield from (("build-deb", deb) for deb in step.debs)
            packages += [*step.python.packages, *step.python.build_needs()]
        compilers = (self.build_compiler, self.extension_compiler)
        for conda in filter(None, [*compilers, *(step.conda for step in self.steps)]):
            yield from (("build-conda", package) for package in conda.packages)
        yield from (
            ("build-wheel" if isinstance(it, Wheel) else "build-source", it) for it in packages
        )


def json_sha256(*parts: object) -> str:
    """Return the sha256 of the arguments as JSON with sorted keys."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
