"""Judges each package against a card and a driver."""

from dataclasses import dataclass
from typing import Literal

from gpurig.audit import names
from gpurig.audit.judging import drivers
from gpurig.audit.judging.kernels import Judged, judge_file
from gpurig.audit.judging.system import System
from gpurig.audit.judging.wording import some_files
from gpurig.audit.model import Build
from gpurig.compat.cards import Card
from gpurig.findings import Finding, Severity

Verdict = Literal["native", "jit", "cannot-run"]
# With a smaller share of its fatbins, a file for newer cards is one of a package's extras.
_MAIN_SHARE = 0.25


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

    def outcome(self, package: str, card: Card, driver: str | None) -> PackageVerdict:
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
        return lost >= _MAIN_SHARE * held


def _can_run(judged: Judged, driver: str | None) -> bool:
    if judged.fit.kind == "jit" and driver:
        return drivers.reaches(driver, drivers.driver_to_compile(judged.fit.isa))
    return judged.fit.kind != "none"


def _no_code(
    package: str,
    paths: list[str],
    judged: Judged,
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
            f"driver {driver} cannot compile: {some_files(paths)}.",
            f"Use driver {drivers.driver_to_compile(isa)} or later, or a build with machine code "
            f"for sm_{card.capability}.",
        )
    is_too_old = any(code.sm > card.capability for code in judged.build.code)
    return Finding(
        "gpu-too-old" if is_too_old else "gpu-too-new",
        severity,
        f"{subject} has no code for {card}: {some_files(paths)}. Its kernels are built for "
        f"{_targets(judged.build)}.",
        f"Use a build for sm_{card.capability}, or another card. Without --gpu, `gpurig audit` "
        "lists those that work."
        if severity == "error"
        else "Only the features that use it are lost on that card.",
    )


def _targets(build: Build) -> str:
    ordered = sorted(build.code, key=lambda code: (code.kind == "ptx", code.sm))
    return ", ".join(code.name + " PTX" * (code.kind == "ptx") for code in ordered)
