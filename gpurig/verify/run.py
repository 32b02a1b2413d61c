"""Verifies a target, and diagnoses the cause if its GPU checks fail."""

from dataclasses import replace
from pathlib import Path

from gpurig.audit.subjects import audit_for_verify
from gpurig.doctor.live.diagnose import diagnose_target
from gpurig.findings import has_errors
from gpurig.image.oci import Image
from gpurig.progress import Progress
from gpurig.target.base import Target
from gpurig.verify.gpu import run_on_gpus
from gpurig.verify.installation import Installation, entered
from gpurig.verify.junit import add_errors
from gpurig.verify.report import Report
from gpurig.verify.suite import carried_lock, run_checks


def verify_target(
    target: Target,
    junit: Path | None,
    require_gpu: bool = False,
    python: str | None = None,
    prefix: str | None = None,
) -> Report:
    """Run the suite in a target. On a host, `prefix` chooses the environment to check."""
    with entered(target, prefix) as (inside, installation):
        return _verify_installation(inside, installation, junit, require_gpu, python)


def verify_image(
    target: Target,
    image: Image | str,
    progress: Progress,
    junit: Path | None,
    require_gpu: bool = False,
    python: str | None = None,
) -> Report:
    """Verify a target that runs `image`, and audit the image for the cards in its lock."""
    report = verify_target(target, junit, require_gpu, python)
    if (lock := carried_lock(target)) is None:
        return report
    has_failed = report.count("failed") > 0
    audit = audit_for_verify(image, lock.gpus, has_failed, progress)
    if junit:
        add_errors(junit, audit)
    return replace(report, audit=audit)


def _verify_installation(
    target: Target,
    installation: Installation,
    junit: Path | None,
    require_gpu: bool,
    python: str | None,
) -> Report:
    lock = carried_lock(target, installation.layout)
    gpu_run = run_on_gpus(target, lock, python)
    checks = run_checks(target, lock, gpu_run, junit, installation=installation)
    report = Report(checks, require_gpu, gpu_run, lock is not None)
    if junit:
        add_errors(junit, [it for it in report.findings if it.code in ("no-lock", "gpu-not-run")])
    gpu_failed = report.gpu == "failed" or (require_gpu and report.gpu == "not-run")
    # An error from the probe already names the cause better than a later diagnosis could.
    if gpu_failed and not has_errors(gpu_run.findings):
        causes = [it for it in diagnose_target(target, python).findings if it.severity == "error"]
        return replace(report, diagnosis=causes)
    return report
