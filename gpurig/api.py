"""The functions and result types that `import gpurig` offers.

One rule says what raises. A verdict on the thing examined is returned, however bad it is: a stack
that does not fit, a failed check, a card that cannot run an image. An exception means that no
verdict could be reached: `BadInput` for an argument, spec or lock that cannot be used, and
`ToolFailed` for a failure of a tool, the machine or the network.

Each function imports its command when it is called, so that using one does not load the others.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from gpurig.findings import (
    BadInput,
    Faulty,
    Finding,
    ToolFailed,
    by_severity,
    has_errors,
    os_error_finding,
)
from gpurig.findings import GpurigError as GpurigError
from gpurig.paths import user_path
from gpurig.progress import Progress

if TYPE_CHECKING:
    from gpurig.verify.report import Report

_Path = str | os.PathLike[str]
_Sandbox = Literal["docker", "chroot"]


@dataclass(frozen=True, kw_only=True)
class _Result:
    findings: tuple[Finding, ...]  # Errors first, then warnings, then notes.

    @property
    def ok(self) -> bool:
        """Whether no finding is an error, in which case the command would exit with 0."""
        return not has_errors(self.findings)


@dataclass(frozen=True, kw_only=True)
class CheckResult(_Result):
    """Whether a stack fits. With the verdict "unknown", `ok` is true but proves nothing."""

    verdict: Literal["fits", "does-not-fit", "unknown"]
    cuda: str | None = None  # The CUDA release that was judged.
    lowest_driver: str | None = None
    last_driver: str | None = None  # The last branch, if NVIDIA has dropped one of the cards.


@dataclass(frozen=True, kw_only=True)
class LockResult(_Result):
    """A lock that is up to date, or no path if the findings say why there is none."""

    path: Path | None = None
    pins_changed: bool = False


@dataclass(frozen=True, kw_only=True)
class VerifyResult(_Result):
    """The counts of checks. Only `gpu == "passed"` says that the image works on a GPU."""

    passed: int = 0
    failed: int = 0
    skipped: int = 0
    gpu: Literal["passed", "failed", "not-run"] = "not-run"


@dataclass(frozen=True, kw_only=True)
class BuildResult(_Result):
    """An image, or no tag and ID if none was built. The findings include the verification's."""

    tag: str | None = None
    image_id: str | None = None
    archive: Path | None = None
    verification: VerifyResult | None = None


@dataclass(frozen=True, kw_only=True)
class AuditResult(_Result):
    """The cards that an image has code for, by name or, if none were named, as in "sm_37"."""

    supported_gpus: tuple[str, ...] = ()
    lowest_driver: str | None = None


@dataclass(frozen=True, kw_only=True)
class DiagnosisResult:
    """What a log shows. There is no `ok`, because a log can hold a fault that is not recognised."""

    findings: tuple[Finding, ...]  # The likeliest root cause first.

    @property
    def cause(self) -> Finding | None:
        """The likeliest root cause, or None if no fault of the environment was recognised."""
        return next((it for it in self.findings if it.severity == "error"), None)


def check(
    spec: _Path | None = None, *, gpus: str | Iterable[str] = (), **versions: str | None
) -> CheckResult:
    """Say, offline, whether a spec or some versions fit together.

    Each keyword is a version flag of `gpurig check`, as in `cuda="10.2"`. The cards and versions
    override those of `spec`. With no arguments, the default spec is checked.
    """
    from gpurig.commands import check as command

    _require_versions(versions)
    with _os_errors():
        try:
            checked = command.check(_name(spec), _cards(gpus), versions)
        except Faulty as fault:
            return CheckResult(findings=_sorted(fault.findings), verdict="does-not-fit")
    return CheckResult(
        findings=_sorted(checked.findings),
        verdict=checked.verdict,
        cuda=checked.cuda,
        lowest_driver=checked.lowest_driver,
        last_driver=str(checked.last_driver) if checked.last_driver else None,
    )


def lock_spec(
    spec: _Path | None = None,
    *,
    upgrade: bool = False,
    sandbox: _Sandbox | None = None,
    progress: Progress | None = None,
) -> LockResult:
    """Write or update the lock beside a spec. `upgrade` moves every pin to the newest allowed."""
    from gpurig.commands import lock as command

    progress = progress or Progress()
    with _os_errors():
        try:
            plan = command.plan_lock(_name(spec), sandbox, progress)
            locked = command.lock(plan, upgrade, progress)
        except Faulty as fault:
            return LockResult(findings=_sorted(fault.findings))
    return LockResult(
        findings=_sorted([*plan.project.findings, *locked.findings]),
        path=plan.project.lock_path,
        pins_changed=bool(locked.changes),
    )


def build_image(
    spec: _Path | None = None,
    *,
    tag: str | None = None,
    locked: bool = False,
    offline: bool = False,
    bundle: _Path | None = None,
    output: _Path | None = None,
    sandbox: _Sandbox | None = None,
    verify: bool = True,
    junit: _Path | None = None,
    progress: Progress | None = None,
) -> BuildResult:
    """Lock a spec, build its image, and verify it. The keywords are `build-image`'s flags."""
    from gpurig.commands import build_image as command

    progress = progress or Progress()
    options = command.BuildOptions(
        tag=tag,
        locked=locked,
        offline=offline,
        output=_path(output),
        sandbox=sandbox,
        verify=verify,
        junit=_path(junit),
    )
    with _os_errors():
        try:
            project, options = command.open_inputs(_name(spec), _path(bundle), options, progress)
            built = command.build_image(project, options, progress)
        except Faulty as fault:
            return BuildResult(findings=_with_causes(fault.findings))
    verification = _verify_result(built.report) if built.report else None
    findings = [*project.findings, *built.findings]
    return BuildResult(
        findings=_sorted([*(verification.findings if verification else ()), *findings]),
        tag=built.tag,
        image_id=built.id,
        archive=built.archive,
        verification=verification,
    )


def verify_image(
    image: _Path | None = None,
    *,
    require_gpu: bool = False,
    sandbox: _Sandbox | None = None,
    junit: _Path | None = None,
    progress: Progress | None = None,
) -> VerifyResult:
    """Check a tag or an archive against the lock that it carries, and run kernels on the GPUs.

    The default is the default spec's image. With `require_gpu`, it is an error if the GPU checks
    cannot run.
    """
    from gpurig.commands import verify as command

    with _os_errors():
        try:
            report = command.verify(
                command.plan_verify(_image(image), spec=None),
                progress or Progress(),
                require_gpu=require_gpu,
                junit=_path(junit),
                sandbox=sandbox,
            )
        except Faulty as fault:
            return VerifyResult(findings=_with_causes(fault.findings))
    return _verify_result(report)


def audit_image(
    image: _Path | None = None,
    *,
    gpus: str | Iterable[str] = (),
    driver: str | None = None,
    progress: Progress | None = None,
) -> AuditResult:
    """Say from the binaries of a tag, archive or OCI layout which cards run it. No GPU is needed.

    It is an error if one of `gpus` cannot run it. With none, every compute capability is tried.
    """
    from gpurig.commands import audit as command

    _require_versions({"driver": driver})
    with _os_errors():
        try:
            plan = command.plan_audit(_image(image), None, _cards(gpus), driver)
            audit = command.audit(plan, progress or Progress())
        except Faulty as fault:
            return AuditResult(findings=_sorted(fault.findings))
    return AuditResult(
        findings=_sorted(audit.findings),
        supported_gpus=tuple(it.card.name for it in audit.supported),
        lowest_driver=audit.lowest_driver,
    )


def diagnose_log(path: _Path | None = None, *, text: str | None = None) -> DiagnosisResult:
    """Name the root cause of the errors in a program's output, given as a file or as text."""
    from tempfile import NamedTemporaryFile

    from gpurig.commands.doctor import DoctorPlan, doctor

    if (path is None) == (text is None):
        raise BadInput.of("bad-flag", "diagnose_log reads one thing.", "Give it path or text.")
    with _os_errors():
        if file := _path(path):
            # The path is made absolute, since the command would take "-" for standard input.
            diagnosis = doctor(DoctorPlan(log=str(file.absolute())), Progress())
            return DiagnosisResult(findings=tuple(diagnosis.findings))
        with NamedTemporaryFile("w", encoding="utf-8", errors="replace") as log:
            log.write(text or "")
            log.flush()
            return diagnose_log(log.name)


@contextmanager
def _os_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ToolFailed(os_error_finding(error)) from error


def _require_versions(versions: dict[str, str | None]) -> None:
    from gpurig.compat.stack import PARTS

    for name, version in versions.items():
        if name not in PARTS:
            remedy = f"The keywords are gpus, {', '.join(PARTS)}."
            raise BadInput.of("bad-flag", f"check has no keyword {name!r}.", remedy)
        if not isinstance(version, str | None):
            remedy = "Put it in quotes: as a number, 3.10 is the same as 3.1."
            raise BadInput.of("bad-flag", f"{name}={version!r} is not a string.", remedy)


def _name(spec: _Path | None) -> str | None:
    return None if spec is None else os.fspath(spec)


def _path(path: _Path | None) -> Path | None:
    return None if path is None else user_path(path)


def _image(image: _Path | None) -> str | None:
    """Return a string as it is, and a path object in a form that cannot be taken for a tag."""
    if image is None or isinstance(image, str):
        return image
    return str(user_path(image).absolute())


def _cards(gpus: str | Iterable[str]) -> list[str]:
    return [gpus] if isinstance(gpus, str) else list(gpus)


def _sorted(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    return tuple(by_severity(findings))


def _with_causes(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Put the root causes of any output that the errors quote before the findings themselves."""
    from gpurig.doctor.logs.diagnose import diagnose_failure

    findings = list(findings)
    causes = diagnose_failure(findings) if has_errors(findings) else []
    return _sorted([*causes, *findings])


def _verify_result(report: "Report") -> VerifyResult:
    findings = [*report.diagnosis, *report.findings]
    return VerifyResult(
        findings=_sorted(findings) if report.diagnosis else _with_causes(findings),
        passed=report.count("passed"),
        failed=report.count("failed"),
        skipped=report.count("skipped"),
        gpu=report.gpu,
    )
