"""Judges whether the kernels of each file, and of each package, run on a card."""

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

# A build with a smaller share of its file's fatbins is taken to be tuned for particular cards.
_MAIN_SHARE_OF_FILE = 0.15
_FEW_FATBINS = 8
_GENERAL_PURPOSE_GENERATIONS = 3

Verdict = Literal["native", "jit", "cannot-run"]
# Files that together have a smaller share of their package's fatbins are taken to be optional.
_MAIN_SHARE_OF_PACKAGE = 0.25


class Fit(NamedTuple):
    """How a build runs on a card: as machine code, as PTX that is compiled first, or not at all."""

    kind: Literal["native", "jit", "none"]
    # The PTX version that the driver must compile.
    isa: int = 0

    @property
    def rank(self) -> tuple[int, int]:
        """A sort key, which is lower for a better fit."""
        return ("native", "jit", "none").index(self.kind), self.isa


class FileVerdict(NamedTuple):
    """How one file's kernels run on a card."""

    fit: Fit
    # The build of the file that decided the verdict.
    build: Build


def judge_file(path: str, binary: Binary, sm: int) -> FileVerdict:
    """Judge a file, which must hold kernels, against the compute capability `sm`.

    The worst of the builds that the file cannot do without decides the verdict.
    """
    builds = [build for build in binary.builds if build.has_kernels]
    if cuda_family(loaded_as(path, binary)):
        # NVIDIA's libraries choose their kernels by card, so one build that runs is enough.
        verdicts = (FileVerdict(_fit(build, sm), build) for build in builds)
        return min(verdicts, key=lambda it: (it.fit.rank, -_generations(it.build)))
    verdicts = (FileVerdict(_fit(build, sm), build) for build in _main_builds(builds, sm))
    return max(verdicts, key=lambda it: (it.fit.rank, it.build.fatbins))


def runs_on(code: Code, sm: int) -> bool:
    """Return whether a card of the compute capability `sm` can use this machine code or PTX."""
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
    """Return the builds that a file cannot do without.

    A file can hold several builds because the code of several projects was linked into it.
    """
    total = sum(build.fatbins for build in builds)
    commonest = max(builds, key=lambda it: (it.fatbins, -_lowest(it)))
    return [
        build
        for build in builds
        if build is commonest
        or (build.fatbins >= _MAIN_SHARE_OF_FILE * total and not _is_for_newer_cards(build, sm))
    ]


def _is_for_newer_cards(build: Build, sm: int) -> bool:
    """Return whether a build looks like an extra that only newer cards use.

    The alternative is a project's main kernels, built for many cards but not for one as old as
    `sm`.
    """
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
    """How one package runs on a card, with the findings that explain it."""

    verdict: Verdict
    findings: list[Finding]
    # The oldest driver that can compile the PTX that the package depends on, if there is any.
    driver: str | None = None


class PackageJudge:
    """Judges the packages that hold kernels. `packages` has the paths of those files by package."""

    def __init__(self, system: System) -> None:
        self._system = system
        with_kernels = (
            (name, [it for it in paths if system.files[it].kernel_fatbins])
            for name, paths in system.packages.items()
        )
        self.packages = {name: paths for name, paths in with_kernels if paths}

    def judge(self, package: str, card: Card, driver: str | None) -> PackageVerdict:
        """Judge one package on a card. With no driver, any PTX is taken to compile."""
        paths, files = self.packages[package], self._system.files
        verdicts = {path: judge_file(path, files[path], card.capability) for path in paths}
        failing = [path for path, it in verdicts.items() if not _can_run(it, driver)]
        failing.sort(key=lambda path: -files[path].kernel_fatbins)
        findings = []
        if failing:
            is_optional = all(map(names.is_optional, paths))
            is_fatal = self._is_fatal(failing, paths)
            severity: Severity = "error" if is_fatal else "note" if is_optional else "warning"
            findings.append(
                _no_code(package, failing, verdicts[failing[0]], card, driver, severity)
            )
            if is_fatal or len(failing) == len(paths):
                return PackageVerdict("cannot-run", findings)
        compiled = [it for it in paths if verdicts[it].fit.kind == "jit" and it not in failing]
        required = compiled if self._is_fatal(compiled, paths) else []
        # A few kernels in a side file do not make the first start slow.
        if not required and len(compiled) + len(failing) < len(paths):
            return PackageVerdict("native", findings)
        isa = max((verdicts[path].fit.isa for path in required), default=None)
        return PackageVerdict(
            "jit", findings, None if isa is None else drivers.driver_to_compile(isa)
        )

    def _is_fatal(self, paths: list[str], package: list[str]) -> bool:
        """Return whether `paths` hold too many of the package's kernels for it to do without."""
        needed = [path for path in paths if not names.is_optional(path)]
        lost, total = (
            sum(self._system.files[it].kernel_fatbins for it in part) for part in (needed, package)
        )
        return lost >= _MAIN_SHARE_OF_PACKAGE * total


def _can_run(verdict: FileVerdict, driver: str | None) -> bool:
    if verdict.fit.kind == "jit" and driver:
        return drivers.reaches(driver, drivers.driver_to_compile(verdict.fit.isa))
    return verdict.fit.kind != "none"


def _no_code(
    package: str,
    paths: list[str],
    verdict: FileVerdict,
    card: Card,
    driver: str | None,
    severity: Severity,
) -> Finding:
    subject = package if severity == "error" else f"An optional part of {package}"
    if verdict.fit.kind == "jit":
        isa = verdict.fit.isa
        return Finding(
            "driver-too-old",
            severity,
            f"{subject} has only PTX for {card}, from CUDA {drivers.cuda_of_isa(isa)}, which "
            f"driver {driver} cannot compile: {short_path_list(paths)}.",
            f"Use driver {drivers.driver_to_compile(isa)} or later, or a build with machine code "
            f"for sm_{card.capability}.",
        )
    is_too_old = any(code.sm > card.capability for code in verdict.build.code)
    return Finding(
        "gpu-too-old" if is_too_old else "gpu-too-new",
        severity,
        f"{subject} has no code for {card}: {short_path_list(paths)}. Its kernels are built for "
        f"{_targets(verdict.build)}.",
        f"Use a build for sm_{card.capability}, or another card. Without --gpu, `gpurig audit` "
        "lists those that work."
        if severity == "error"
        else "Only the features that use it are lost on that card.",
    )


def _targets(build: Build) -> str:
    ordered = sorted(build.code, key=lambda code: (code.kind == "ptx", code.sm))
    return ", ".join(code.name + " PTX" * (code.kind == "ptx") for code in ordered)
