"""`audit`: reads the binaries of an image or a path, and judges which cards can run them."""

from collections.abc import Sequence
from dataclasses import dataclass

from gpurig.audit import report
from gpurig.audit.reading.paths import read_path
from gpurig.audit.subjects import chosen_cards, read_image
from gpurig.compat.cards import Card
from gpurig.compat.parsing import with_flags
from gpurig.compat.stack import Stack
from gpurig.findings import BadInput
from gpurig.paths import user_path
from gpurig.progress import Progress
from gpurig.spec.locate import locate_spec
from gpurig.spec.project import default_tag


@dataclass(frozen=True)
class AuditPlan:
    subject: str  # An image's tag or archive, or with `is_path` a folder, wheel or library.
    is_path: bool
    cards: list[Card]
    driver: str | None


def plan_audit(
    image: str | None, path: str | None, gpus: Sequence[str], driver: str | None
) -> AuditPlan:
    """With neither an image nor a path, the subject is the default spec's image."""
    if (image is not None and path is not None) or "" in (image, path):
        problem = "audit reads one thing: --image or --path."
        raise BadInput.of("bad-flag", problem, "Give one of them, with a value.")
    cards = chosen_cards(gpus)
    driver = with_flags(Stack(), (), {"driver": driver}).driver
    subject = path or image or default_tag(locate_spec(None))
    return AuditPlan(subject, path is not None, cards, driver)


def audit(plan: AuditPlan, progress: Progress) -> report.Audit:
    if plan.is_path:
        subject = read_path(user_path(plan.subject))
    else:
        subject = read_image(plan.subject, progress)
    return report.audit(subject, plan.cards, plan.driver)
