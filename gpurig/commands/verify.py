"""`verify`: checks a target against the lock that it carries, and runs kernels on its GPUs."""

from dataclasses import dataclass
from pathlib import Path

from gpurig.outputs import JUNIT, require_output
from gpurig.progress import Progress
from gpurig.target.choice import TargetChoice, chosen_prefix, chosen_target
from gpurig.verify.report import Report
from gpurig.verify.run import verify_image, verify_target


@dataclass(frozen=True)
class VerifyPlan:
    target: TargetChoice
    prefix: str | None  # Which of a host's environments to verify.


def plan_verify(
    image: str | None,
    spec: str | None,
    host: str | None = None,
    key: str | None = None,
    local: bool = False,
) -> VerifyPlan:
    """The spec names the default image or, for a host or this machine, the prefix."""
    target = chosen_target(image, host, key, local, spec)
    return VerifyPlan(target, None if target.image else chosen_prefix(spec))


def verify(
    plan: VerifyPlan,
    progress: Progress,
    *,
    require_gpu: bool = False,
    junit: Path | None = None,
    sandbox: str | None = None,
    python: str | None = None,
) -> Report:
    if junit:
        inputs = map(Path, filter(None, [plan.target.image, plan.target.key]))
        require_output(junit, "--junit", JUNIT, inputs)
    progress.say(f"Verifying {plan.target}")
    with plan.target.opened(progress, sandbox) as target:
        if image := plan.target.image:
            return verify_image(target, image, progress, junit, require_gpu, python)
        return verify_target(target, junit, require_gpu, python, plan.prefix)
