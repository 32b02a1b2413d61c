"""What gpurig asks of a framework. A member answers with data and pure functions."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import Any, Protocol

from gpurig.findings import Finding
from gpurig.frameworks.bridges import Bridge
from gpurig.frameworks.catalog import Build, Catalog
from gpurig.frameworks.extensions import Extensions

_LAST_NUMPY_1 = "1.26"


@dataclass(frozen=True, kw_only=True)
class Package:
    """A Python package that has a key in the spec and a flag of `check`."""

    # The spec's key and the flag. It is also the module whose import reveals the package.
    key: str
    # Its name on a package index.
    distribution: str
    # How a sentence names it.
    label: str
    # A version to show in messages, and one with a CUDA tag if the package has such builds.
    example: str
    tagged_example: str | None = None
    flag_help: str | None = None
    # Other names that people type for it, and its names on conda's channels.
    aliases: tuple[str, ...] = ()
    conda_names: tuple[str, ...] = ()
    # Patterns for the other distributions that hold a build of it, and for those that go with it.
    variants: str | None = None
    parts: str | None = None
    # Whether `pip` and `conda` refuse it, in favour of its key. If not, they name it as well.
    only_by_key: bool = False
    # Whether the spec's key may also name a wheel or a step, in place of a release.
    allows_custom_build: bool = False
    # A pattern for the look-alike projects on PyPI that `publisher` does not publish.
    lookalikes: str | None = None
    publisher: str = ""

    def is_held_by(self, distribution: str) -> bool:
        return distribution == self.distribution or _matches(self.variants, distribution)

    def is_named_by(self, distribution: str) -> bool:
        """Whether a requirement for this distribution asks for the package."""
        return self.is_held_by(distribution) or _matches(self.parts, distribution)

    def is_lookalike(self, distribution: str) -> bool:
        return _matches(self.lookalikes, distribution)


def _matches(pattern: str | None, name: str) -> bool:
    return bool(pattern and re.fullmatch(pattern, name))


@dataclass(frozen=True)
class Patch:
    """An edit to one installed file. A lock records the name, so the edit must never change."""

    name: str
    path: str  # Within site-packages.
    apply: Callable[[Path], None]


@dataclass(frozen=True)
class DeviceScript:
    """Python 3.6 code that runs in a target. `probe/frameworks.py` describes what it defines."""

    source: Callable[[], str]
    # The names in the script's CHECKS.
    checks: tuple[str, ...]
    # How long `doctor` waits for the framework to load and run.
    seconds: int = 120
    # A one-line program that prints the architectures of the installed build, as "sm_37 sm_70".
    architectures: str | None = None
    # For a check whose detail the user should see, a function that turns the detail into a note.
    notes: Mapping[str, Callable[[str], Finding]] = field(default_factory=dict)


@dataclass(frozen=True)
class Binaries:
    """What the audit and the playbook need to know about a framework's files."""

    # A pattern for the paths of tools, tests and plug-ins, which need not run on every card.
    optional: str | None = None
    # Symbols that mark a library which the framework compiled, with its kernels as plain PTX.
    compiled_symbols: tuple[bytes, ...] = ()
    # By the end of a library's path, the finding for when the loader lacks its CUDA runtime. The
    # function takes the path, the runtime's file name and the runtime's CUDA version.
    without_runtime: Mapping[str, Callable[[str, str, str], Finding]] = field(default_factory=dict)
    # An Ansible role of its own, and a pattern for the wheels that this role installs.
    role: tuple[str, str] | None = None


@dataclass(frozen=True)
class Caches:
    """Hidden folders in the user's home, which `run` keeps from one run to the next."""

    # Downloaded weights. Those within ~/.cache are kept already.
    weights: tuple[str, ...] = ()
    # Compiled kernels, by the variable that tells the framework where to put them.
    kernels: Mapping[str, str] = field(default_factory=dict)


class Software(Protocol):
    """The part of a stack that a framework may look at. `compat.stack.Stack` implements it."""

    @property
    def cuda(self) -> str | None: ...

    @property
    def runtime_cuda(self) -> str | None:
        """The CUDA that a framework's build runs on, if the stack has such a build."""

    @property
    def python(self) -> str | None: ...

    @property
    def numpy(self) -> str | None: ...

    @property
    def is_spec(self) -> bool: ...

    @property
    def has_nvcc(self) -> bool: ...

    def version(self, key: str) -> str | None: ...


class Framework(Protocol):
    """A member subclasses this, and overrides the defaults that do not suit it."""

    # Its full name, as in an image's description.
    title: str
    package: Package
    # A package whose releases pair with the framework's, as torchvision's do with torch's.
    companion: Package | None = None
    # Its builds for each CUDA. From this, the common rules judge cards, drivers and Pythons.
    catalog: Catalog | None = None
    script: DeviceScript
    binaries: Binaries = Binaries()
    caches: Caches = Caches()
    patches: tuple[Patch, ...] = ()
    bridges: tuple[Bridge, ...] = ()
    # How packages are compiled against it, if they can be.
    extensions: Extensions | None = None
    # conda's packages with stubs of the driver's libraries that it is linked against, but libcuda.
    stubs: tuple[str, ...] = ()
    # Environment variables for the image.
    variables: Mapping[str, str] = MappingProxyType({})

    @property
    def name(self) -> str:
        return self.package.key

    @property
    def packages(self) -> tuple[Package, ...]:
        return (self.package, self.companion) if self.companion else (self.package,)

    def wheels(self, release: str, build: Build | None) -> list[str]:
        """The requirements for a build on PyPI, or for a release that the catalog lacks."""
        name = (build and build.distribution) or self.package.distribution
        # A wildcard also matches a post-release, which may be the only wheel of that version.
        return [f"{name}=={release}.*"]

    def conda_libraries(self, cuda: str) -> list[str]:
        """Match specs for the parts of CUDA that it loads, and that a toolkit leaves out."""
        return []

    def requirements(self, release: str, with_companion: bool) -> list[str]:
        """Requirements that a release needs but does not declare. They go to the resolver."""
        return []

    def constraints(self, release: str) -> list[str]:
        """Bounds on packages that a release breaks with. They install nothing by themselves."""
        return []

    def conda_requirements(self, version: str, cuda: str, companion: str | None) -> list[str]:
        """Match specs, if this version comes from conda-forge in place of a wheel."""
        return []

    def extension_variables(self, architectures: Sequence[int], ptx: bool) -> dict[str, str]:
        """Variables that tell a build what to compile for. With `ptx`, later cards are served."""
        return {}

    def driver_libraries(self, distribution: str, release: str) -> tuple[str, ...]:
        """The driver's libraries without which a wheel of it does not even import."""
        return ()

    def runs_on_a_gpu(self, installed: Collection[str], cuda: str) -> bool:
        """Whether these packages hold a build of it whose GPU checks must pass."""
        return any(map(self.package.is_held_by, installed))

    def needs_numpy_1(self, release: str) -> bool:
        return any(re.fullmatch(r"numpy<(2|1\..*)", it) for it in self.constraints(release))

    def last_numpy(self, release: str) -> str | None:
        """The last series of NumPy that a release works with, if there is one."""
        for bound in self.constraints(release):
            if found := re.fullmatch(r"numpy<1\.([0-9]+)", bound):
                return f"1.{int(found[1]) - 1}"
        return _LAST_NUMPY_1 if self.needs_numpy_1(release) else None

    def pythons(self, release: str, stack: Software) -> Sequence[str] | None:
        """The Pythons that a release runs on, as `has_python` reads them. A catalog has its own."""
        return None

    def nearest_installable(self, release: str) -> str:
        """The release to use in a spec, in place of one that no registry has."""
        return release

    def suggestion(self, stack: Software) -> tuple[str, str] | None:
        """The release that `init` adds to a new spec, and the comment beside it."""
        return None

    def findings(self, stack: Software) -> Iterable[Finding]:
        """Rules of its own. They also run for a stack that does not name the framework."""
        return ()

    def project_findings(self, imported: Mapping[str, tuple[Path, int]]) -> Iterable[Finding]:
        """Warnings about an old project, given each module that it imports and where."""
        return ()

    def live_findings(self, facts: Mapping[str, Any], has_driver: bool) -> Iterable[Finding]:
        """Judges the facts that its script reported. `doctor` fills in an empty remedy."""
        return ()
