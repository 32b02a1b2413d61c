"""`doctor`: names the root cause of a GPU fault, from a log or on a live target."""

from dataclasses import dataclass

from gpurig.doctor.causes import Diagnosis
from gpurig.findings import BadInput
from gpurig.progress import Progress


@dataclass(frozen=True)
class DoctorPlan:
    """What to examine. With no log, host or image, it is this machine."""

    log: str | None = None
    host: str | None = None
    key: str | None = None
    image: str | None = None
    python: str | None = None


def plan_doctor(
    log: str | None,
    local: bool,
    host: str | None,
    key: str | None,
    image: str | None,
    python: str | None,
) -> DoctorPlan:
    subjects = [it for it in (log, local or None, host, image) if it is not None]
    if len(subjects) > 1 or (key and not host) or (python and log):
        problem = "doctor examines one thing: --log, --local, --host or --image."
        remedy = "Give one. --key goes with --host, and --python with any but --log."
        raise BadInput.of("bad-flag", problem, remedy)
    return DoctorPlan(log, host, key, image, python)


def doctor(plan: DoctorPlan, progress: Progress) -> Diagnosis:
    # Each branch imports what it uses, so that reading a log does not load Docker's client.
    if plan.log is not None:
        from gpurig.doctor.logs.diagnose import diagnose_file

        return diagnose_file(plan.log)

    from gpurig.doctor.live.diagnose import diagnose_target
    from gpurig.target.choice import TargetChoice

    with TargetChoice(plan.image, plan.host, plan.key).opened(progress) as target:
        return diagnose_target(target, plan.python)
