"""Audits an image or a path, for the cards that a person or a spec names."""

from collections.abc import Iterable
from pathlib import Path

from gpurig.audit.reading.images import read_archive, read_built, read_from_cache, read_from_engine
from gpurig.audit.report import audit
from gpurig.audit.tree import Subject
from gpurig.compat.cards import Card, capability, card
from gpurig.compat.parsing import read_cards
from gpurig.compat.rules import card_findings
from gpurig.compat.stack import Stack
from gpurig.findings import BadInput, Finding
from gpurig.findings.messages import UNKNOWN
from gpurig.image.engine import Engine
from gpurig.image.oci import Image
from gpurig.progress import Progress

_ARCHIVE_ENDINGS = (".tar", ".tar.gz", ".tgz", ".tar.zst", ".tar.xz")


def read_image(tag_or_path: str, progress: Progress) -> Subject:
    if path := _archive(tag_or_path):
        return read_archive(path)
    return read_from_engine(Engine(), tag_or_path, progress)


def chosen_cards(typed: Iterable[str]) -> list[Card]:
    """Refuses a card that is not known, since a pass would then prove nothing."""
    names = read_cards(typed)
    for name in names:
        if _card(name) is None:
            remedy = next(card_findings(Stack(gpus=(name,)))).remedy
            raise BadInput.of("bad-flag", f"The tables do not know the card {name!r}.", remedy)
    return list(filter(None, map(_card, names)))


def audit_for_verify(
    image: Image | str, gpus: Iterable[str], has_failed: bool, progress: Progress
) -> list[Finding]:
    """What `verify` adds for an image that was just built, or for a tag or an archive."""
    if isinstance(image, Image):
        subject = read_built(image)
    elif not has_failed or _archive(image):
        subject = read_image(image, progress)
    elif recalled := read_from_cache(Engine(), image):
        subject = recalled
    else:
        problem = "The audit did not run: the image has failed already, and is slow to read."
        return [Finding("audit-not-run", "note", problem, f"Run `gpurig audit --image {image}`.")]
    findings = audit(subject, list(filter(None, map(_card, gpus)))).findings
    # The spec's own check speaks of cards that the tables are unsure of.
    return [it for it in findings if it.severity != "note" and it.code != UNKNOWN]


def _archive(tag_or_path: str) -> Path | None:
    path = Path(tag_or_path).expanduser()
    # A project's folder often has the name of its image.
    if path.is_file() or any((path / it).is_file() for it in ("oci-layout", "manifest.json")):
        return path
    if tag_or_path.endswith(_ARCHIVE_ENDINGS) or tag_or_path.startswith(("/", ".", "~")):
        problem = f"There is no archive or OCI layout at {path}."
        raise BadInput.of("image-missing", problem, "For any other folder, use --path.")
    return None


def _card(name: str) -> Card | None:
    """An architecture can be judged before the tables have a chip for it."""
    if name.startswith("sm_") and name[3:].isascii() and name[3:].isdigit() and not card(name):
        return Card(name, "not in the tables", capability(name), (), 0, 0, None, None)
    return card(name)
