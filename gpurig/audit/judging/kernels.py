"""Whether a file's kernels run on a card."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from gpurig.audit import names
from gpurig.audit.judging import drivers
from gpurig.audit.judging.system import System
from gpurig.audit.model import Binary, Build, Code
from gpurig.audit.names import cuda_family, loaded_as, short_path_list
from gpurig.compat.cards import Card
from gpurig.findings import Finding, Severity

# A smaller share of a file's fatbins is taken for kernels that are tuned to particular cards.
_MAIN_SHARE_OF_FILE = 0.15
_FEW_FATBINS = 8
_GENERAL_PURPOSE_GENERATIONS = 3

Verdict = Literal["native", "jit", "cannot-run"]
# With a smaller share of its fatbins, a file for newer cards is one of a package's extras.
_MAIN_SHARE_OF_PACKAGE = 0.25


class Fit(NamedTuple):
    kind: Literal["native", "jit", "none"]
    # The PTX version that the driver must compile.
    isa: int = 0

    @property
    def rank(self) -> tuple[int, int]:
        return ("native", "jit", "none").index(self.kind), self.isa


class FileVerdict(NamedTuple):
    fit: Fit
    # The build that decided it.
    build: Build


def judge_file(path: str, binary: Binary, sm: int) -> FileVerdict:
    """The file must hold kernels."""
    builds = [build for build in binary.builds if build.has_kernels]
    if cuda_family(loaded_as(path, binary)):
        # NVIDIA's libraries ask which card they are on, and most of their kernels are for one.
        judged = (FileVerdict(_fit(build, sm), build) for build in builds)
        return min(judged, key=lambda it: (it.fit.rank, -_generations(it.build)))
    judged = (FileVerdict(_fit(build, sm), build) for build in _main_builds(builds, sm))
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
        or (build.fatbins >= _MAIN_SHARE_OF_FILE * total and not _is_for_newer_cards(build, sm))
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


@dataclass(frozen=True)
class PackageVerdict:
    verdict: Verdict
    findings: list[Finding]
    # The first driver that can compile the PTX that it cannot do without.
    driver: str | None = None


class CardJudge:
    def __init__(self, system: System) -> None:
        self._system = system
        with_kernels = (
            (name, [it for it in paths if system.files[it].kernel_fatbins])
            for name, paths in system.packages.items()
        )
        self.packages = {name: paths for name, paths in with_kernels if paths}

    def judge(self, package: str, card: Card, driver: str | None) -> PackageVerdict:
        """With no driver, any that the card can have."""
        paths, files = self.packages[package], self._system.files
        judged = {path: judge_file(path, files[path], card.capability) for path in paths}
        stuck = [path for path, it in judged.items() if not _can_run(it, driver)]
        stuck.sort(key=lambda path: -files[path].kernel_fatbins)
        findings = []
        if stuck:
            is_optional = all(map(names.is_optional, paths))
            is_fatal = self._is_fatal(stuck, paths)
            severity: Severity = "error" if is_fatal else "note" if is_optional else "warning"
            findings.append(_no_code(package, stuck, judged[stuck[0]], card, driver, severity))
            if is_fatal or len(stuck) == len(paths):
                return PackageVerdict("cannot-run", findings)
        compiled = [it for it in paths if judged[it].fit.kind == "jit" and it not in stuck]
        if not compiled:
            return PackageVerdict("native", findings)
        vital = compiled if self._is_fatal(compiled, paths) else []
        isa = max((judged[path].fit.isa for path in vital), default=None)
        return PackageVerdict(
            "jit", findings, None if isa is None else drivers.driver_to_compile(isa)
        )

    def _is_fatal(self, paths: list[str], package: list[str]) -> bool:
        needed = [path for path in paths if not names.is_optional(path)]
        lost, held = (
            sum(self._system.files[it].kernel_fatbins for it in part) for part in (needed, package)
        )
        return lost >= _MAIN_SHARE_OF_PACKAGE * held


def _can_run(judged: FileVerdict, driver: str | None) -> bool:
    if judged.fit.kind == "jit" and driver:
        return drivers.reaches(driver, drivers.driver_to_compile(judged.fit.isa))
    return judged.fit.kind != "none"


def _no_code(
    package: str,
    paths: list[str],
    judged: FileVerdict,
    card: Card,
    driver: str | None,
    severity: Severity,
) -> Finding:
    subject = package if severity == "error" else f"An optional part of {package}"
    if judged.fit.kind == "jit":
        isa = judged.fit.isa
        return Finding(
            "driver-too-old",
            severity,
            f"{subject} has only PTX for {card}, from CUDA {drivers.cuda_of_isa(isa)}, which "
            f"driver {driver} cannot compile: {short_path_list(paths)}.",
            f"Use driver {drivers.driver_to_compile(isa)} or later, or a build with machine code "
            f"for sm_{card.capability}.",
        )
    is_too_old = any(code.sm > card.capability for code in judged.build.code)
    return Finding(
        "gpu-too-old" if is_too_old else "gpu-too-new",
        severity,
        f"{subject} has no code for {card}: {short_path_list(paths)}. Its kernels are built for "
        f"{_targets(judged.build)}.",
        f"Use a build for sm_{card.capability}, or another card. Without --gpu, `gpurig audit` "
        "lists those that work."
        if severity == "error"
        else "Only the features that use it are lost on that card.",
    )


def _targets(build: Build) -> str:
    ordered = sorted(build.code, key=lambda code: (code.kind == "ptx", code.sm))
    return ", ".join(code.name + " PTX" * (code.kind == "ptx") for code in ordered)
