"""The results of the verify suite, and the findings that follow from them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from gpurig.findings import Finding, has_errors
from gpurig.verify.gpu import GpuRun

Status = Literal["passed", "failed", "skipped"]
_PROBE_CHECK = "gpus_pass_the_probe"


@dataclass(frozen=True)
class Check:
    """The result of one test of the suite."""

    name: str
    outcome: Status
    detail: str  # Why it failed or was skipped.
    code: str  # The code of the finding that a failure gives.
    uses_gpu: bool


@dataclass(frozen=True)
class Report:
    """All that one run of `verify` found."""

    checks: Sequence[Check]
    require_gpu: bool = False
    gpu_run: GpuRun = field(default_factory=GpuRun)
    has_lock: bool = True
    # Why the GPU checks failed or could not run.
    diagnosis: Sequence[Finding] = ()
    # The findings from auditing the image's binaries against the spec's cards.
    audit: Sequence[Finding] = ()

    def count(self, outcome: Status) -> int:
        return sum(check.outcome == outcome for check in self.checks)

    @property
    def gpu(self) -> Literal["passed", "failed", "not-run"]:
        """The status of the GPU checks. It is "passed" only if all of them ran and passed."""
        statuses = {check.outcome for check in self.checks if check.uses_gpu}
        if "failed" in statuses:
            return "failed"
        return "passed" if statuses == {"passed"} else "not-run"

    @property
    def _lock_findings(self) -> list[Finding]:
        if self.has_lock:
            return []
        problem = "The target carries no lock, so only its GPUs can be checked."
        remedy = "An image that gpurig built, or one built FROM it, is checked in full."
        # With no GPU either, nothing at all was verified.
        return [Finding("no-lock", "error" if self.gpu == "not-run" else "note", problem, remedy)]

    @property
    def findings(self) -> list[Finding]:
        found = self.gpu_run.findings + self._lock_findings
        found += [
            Finding(
                check.code,
                "error",
                f"{check.name} failed: {check.detail}",
                "Run `gpurig provision` again: it sets the changed files aside."
                if check.code == "file-changed"
                else "If the image was changed after it was built, undo that change. "
                "Otherwise change the spec's versions, and build again.",
            )
            for check in self.checks
            # A failure of the probe is already reported by the probe's findings.
            if check.outcome == "failed"
            and not (check.name == _PROBE_CHECK and has_errors(self.gpu_run.findings))
        ]
        found += [
            Finding(
                "check-skipped",
                "warning",
                f"{it.name} did not run: {it.detail}.",
                "Try the image on the card itself.",
            )
            for it in self.checks
            if it.outcome == "skipped" and not it.uses_gpu
        ]
        found += self.audit
        if self.gpu == "not-run":
            skipped = (c.detail for c in self.checks if c.uses_gpu and c.outcome == "skipped")
            found.append(
                Finding(
                    "gpu-not-run",
                    "error" if self.require_gpu else "warning",
                    f"GPU checks did not run: {next(skipped, 'none was chosen')}.",
                    "Run `gpurig verify --require-gpu` on a machine with one of the spec's cards, "
                    "its driver and NVIDIA's container toolkit.",
                )
            )
        return found
