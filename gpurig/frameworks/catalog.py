"""The published builds of a framework: their CUDA, Pythons, GPU code, date and index."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

from gpurig.versions import cuda_serves, newest_of, numbers, series, within


@dataclass(frozen=True)
class Build:
    """One release, compiled for one CUDA."""

    release: str
    cuda: str
    # The architectures that it has machine code for, which is empty if they are not known.
    sass: tuple[int, ...]
    ptx: tuple[int, ...]
    on_pypi: bool
    # Below this architecture it is not known to run, even on a card that it has code for.
    lowest_proven_sm: int = 0
    # Its name on PyPI, if that is not the framework's.
    distribution: str | None = None
    # The first and last CUDA whose libraries it can load. None if it brings its own.
    toolkits: tuple[str, str] | None = None
    # The lowest cuDNN that it can load, within that major version. None if it needs none.
    cudnn: str | None = None
    needs_nccl: bool = False
    # False for a build that only the publisher's conda channel has.
    has_wheel: bool = True

    def loads(self, toolkit: str) -> bool:
        """Whether it takes its libraries from a toolkit, and this one will do."""
        first, last = self.toolkits or ("1", "0")
        return numbers(first) <= numbers(series(toolkit)) <= newest_of(last)

    def serves(self, toolkit: str) -> bool:
        """Whether gpurig can install it beside this toolkit."""
        return self.loads(toolkit) if self.toolkits else cuda_serves(toolkit, self.cuda)

    @classmethod
    def parse(cls, release: str, cuda: str, code: str, on_pypi: bool = False) -> "Build":
        """`code` lists architectures as in "37 50+ 60", where + marks PTX as well."""
        sass = tuple(int(sm.rstrip("+")) for sm in code.split())
        ptx = tuple(int(sm[:-1]) for sm in code.split() if sm.endswith("+"))
        return cls(release, cuda, sass, ptx, on_pypi)


@dataclass(frozen=True)
class Release:
    version: str
    # A closing + on the last one stands for every later Python too.
    pythons: Sequence[str]
    builds: dict[str, Build]  # By CUDA, oldest first.
    # Whether `builds` is known to list every CUDA that the release was built for.
    complete: bool
    # When it was published, as an ISO date.
    day: str | None = None
    # conda-forge's builds, which a version chooses with +conda.
    from_conda: "Release | None" = None

    @property
    def on_pypi(self) -> Build | None:
        return next((build for build in self.builds.values() if build.on_pypi), None)


@dataclass(frozen=True)
class CompanionRelease:
    version: str
    # The framework's releases that it needs, as ==1.12.1 or >=2.14.0. Empty if any will do.
    requires: str
    pythons: Sequence[str]
    on_pypi: bool

    def pairs_with(self, release: str) -> bool:
        if self.requires.startswith(">="):
            return numbers(release) >= numbers(self.requires[2:])
        return self.requires in ("", f"=={release}")


@dataclass(frozen=True)
class BuildIndex:
    """The publisher's own package index, with a folder such as cu113 for each CUDA."""

    url: str
    # The environment variable that names a mirror of it.
    variable: str
    # The distributions that it has builds of. Its other files are copies of PyPI's.
    distributions: tuple[str, ...]
    # By release, a folder that lies between the index and those for each CUDA.
    folders: Mapping[str, str] = field(default_factory=dict, compare=False)
    # The variables by which uv itself would choose a folder, against the spec.
    uv_variables: tuple[str, ...] = ()

    def folder(self, release: str, tag: str) -> str:
        """The folder that has the build of a release with a tag such as cu111."""
        return f"{self.folders[release]}/{tag}" if release in self.folders else tag

    @property
    def address(self) -> str:
        return (os.environ.get(self.variable) or self.url).rstrip("/")

    def contains(self, address: str) -> bool:
        return address.startswith((self.address, self.url))


@dataclass(frozen=True)
class Fault:
    """A finding's code, and the error message that a user would meet."""

    code: str
    symptom: str = ""
    # What `doctor` advises, if the registry has no remedy for the code.
    remedy: str | None = None


@dataclass(frozen=True)
class Faults:
    """How the common rules report a framework's faults."""

    cpu_only: Fault = Fault(
        "framework-cpu-only", "no GPU is available", "Install a build with CUDA."
    )
    companion_release: Fault = Fault("companion-mismatch", "undefined symbol")
    companion_cuda: Fault = Fault("companion-mismatch", "undefined symbol")
    # An extension is compiled with another toolkit. The symptom may use {toolkit} and {build}.
    toolkit: Fault = Fault(
        "toolkit-framework-mismatch",
        "CUDA {toolkit} is not CUDA {build}",
        "Set CUDA_HOME to the toolkit that the framework is built for.",
    )
    # A requirement would put another build in place of the spec's.
    replaced: Fault = Fault("framework-replaced")


@dataclass(frozen=True, eq=False)
class Catalog:
    """Look-ups in a framework's table, which is read only when it is first needed."""

    # Both give their releases by version, oldest first, and should cache their result.
    releases: Callable[[], dict[str, Release]]
    companions: Callable[[], dict[str, CompanionRelease]] = dict
    index: BuildIndex | None = None
    faults: Faults = field(default_factory=Faults)
    # Whether its wheels hold CUDA's libraries, and so run whichever toolkit is installed.
    bundles_cuda: bool = True
    # Whether code for one major version needs rewriting for the next.
    majors_differ: bool = False
    # The release from which it compiles at run time only for the cards that its CUDA knows.
    limits_target_from: str | None = None

    def limits_its_target(self, release: str) -> bool:
        first = self.limits_target_from
        return first is not None and newest_of(release) >= numbers(first)

    # A catalog lives as long as the process, so these caches keep nothing alive.
    @cache  # noqa: B019
    def release(self, version: str, companion: str | None = None) -> Release | None:
        """The release that a version means.

        A short version such as 1.12 means its newest release, preferring one that pairs with the
        `companion` version, and then one that is on PyPI.
        """
        named = self.companions_named(companion) if companion else ()
        matches = [it for it in self.releases().values() if within(it.version, version)]
        return max(
            reversed(matches),
            key=lambda it: (any(pair.pairs_with(it.version) for pair in named), bool(it.on_pypi)),
            default=None,
        )

    @cache  # noqa: B019
    def companions_named(self, version: str) -> tuple[CompanionRelease, ...]:
        """The companion's releases that a version, which may be short, stands for."""
        return tuple(it for it in self.companions().values() if within(it.version, version))

    @cache  # noqa: B019
    def paired(self, release: str, companion: str | None = None) -> CompanionRelease | None:
        """The newest companion for a release, within the `companion` version if one is given."""
        choices = self.companions_named(companion) if companion else self.companions().values()
        fitting = [it for it in choices if it.pairs_with(release)]
        return max(reversed(fitting), key=lambda it: (bool(it.requires), it.on_pypi), default=None)

    def existed(self, release: str, day: str | None) -> bool:
        """Whether a release was out on that day. One with no date counts as the latest."""
        if day is None:
            return True
        days = {it.version: it.day for it in self.releases().values() if it.day}
        return days.get(release, max(days.values(), default="")) <= day


def nvcc_wheel(cuda: str) -> str:
    """The requirement for NVIDIA's wheel of ptxas and libdevice, with which XLA compiles."""
    major = numbers(cuda)[0]
    return f"nvidia-cuda-nvcc-cu{major}" if major < 13 else f"nvidia-cuda-nvcc=={major}.*"
