"""Whether a file's kernels run on a card."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from gpurig.audit.model import Binary, Build, Code
from gpurig.audit.names import cuda_family, loaded_as

# A smaller share of a file's fatbins is taken for kernels that are tuned to particular cards.
_MAIN_SHARE = 0.15
_FEW_FATBINS = 8
_GENERAL_PURPOSE_GENERATIONS = 3


class Fit(NamedTuple):
    kind: Literal["native", "jit", "none"]
    # The PTX version that the driver must compile.
    isa: int = 0

    @property
    def rank(self) -> tuple[int, int]:
        return ("native", "jit", "none").index(self.kind), self.isa


class Judged(NamedTuple):
    fit: Fit
    # The build that decided it.
    build: Build


def judge_file(path: str, binary: Binary, sm: int) -> Judged:
    """The file must hold kernels."""
    builds = [build for build in binary.builds if build.has_kernels]
    if cuda_family(loaded_as(path, binary)):
        # NVIDIA's libraries ask which card they are on, and most of their kernels are for one.
        judged = (Judged(_fit(build, sm), build) for build in builds)
        return min(judged, key=lambda it: (it.fit.rank, -_generations(it.build)))
    judged = (Judged(_fit(build, sm), build) for build in _main_builds(builds, sm))
    return max(judged, key=lambda it: (it.fit.rank, it.build.fatbins))


def runs_on(code: Code, sm: int) -> bool:
    if code.suffix == "a":
        return code.sm == sm
    within_family = code.kind == "sass" or code.suffix == "f"
    return code.sm <= sm and (not within_family or code.sm // 10 == sm // 10)


def _fit(build: Build, sm: int) -> Fit:
    usable = [code for code in build.code if runs_on(code, sm)]
    if any(code.kind == "sass" for code in usable):
        return Fit("native")
    return Fit("jit", min(code.isa for code in usable)) if usable else Fit("none")


def _main_builds(builds: Sequence[Build], sm: int) -> list[Build]:
    """Those that the file cannot do without. It may hold several projects' code, linked in."""
    total = sum(build.fatbins for build in builds)
    commonest = max(builds, key=lambda it: (it.fatbins, -_lowest(it)))
    return [
        build
        for build in builds
        if build is commonest
        or (build.fatbins >= _MAIN_SHARE * total and not _is_for_newer_cards(build, sm))
    ]


def _is_for_newer_cards(build: Build, sm: int) -> bool:
    """As against a project's own kernels, built for many cards but not for one so old."""
    if _lowest(build) <= sm:
        return False
    if _generations(build) < _GENERAL_PURPOSE_GENERATIONS:
        return True
    return build.fatbins <= _FEW_FATBINS and _lowest(build) // 10 > sm // 10


def _lowest(build: Build) -> int:
    return min(code.sm for code in build.code)


def _generations(build: Build) -> int:
    return len({code.sm // 10 for code in build.code})
