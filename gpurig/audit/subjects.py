"""Turns the image and the cards that a user or a lock names into the input of an audit."""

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
from gpurig.paths import user_path
from gpurig.progress import Progress

_ARCHIVE_ENDINGS = (".tar", ".tar.gz", ".tgz", ".tar.zst", ".tar.xz")


def read_image(tag_or_path: str, progress: Progress) -> Subject:
    """Read an image from an archive or an OCI layout at that path, or else from Docker."""
    if path := _archive(tag_or_path):
        return read_archive(path)
    return read_from_engine(Engine(), tag_or_path, progress)


def chosen_cards(typed: Iterable[str]) -> list[Card]:
    """Return the cards that the user named.

    An unknown card is refused, since an audit that passed without it would prove nothing.
    """
    names = read_cards(typed)
    for name in names:
        if _card(name) is None:
            remedy = next(card_findings(Stack(gpus=(name,)))).remedy
            raise BadInput.of("bad-flag", f"The tables do not know the card {name!r}.", remedy)
    return list(filter(None, map(_card, names)))


def audit_for_verify(
    image: Image | str, gpus: Iterable[str], has_failed: bool, progress: Progress
) -> list[Finding]:
    """Return the audit's errors and warnings for `verify`.

    `image` is an image that was just built, a tag or an archive's path. If the image `has_failed`
    its tests and would have to be streamed from Docker, the audit is skipped with a note.
    """
    if isinstance(image, Image):
        subject = read_built(image)
    elif not has_failed or _archive(image):
        subject = read_image(image, progress)
    elif cached := read_from_cache(Engine(), image):
        subject = cached
    else:
        problem = "The audit did not run: the image has failed already, and is slow to read."
        return [Finding("audit-not-run", "note", problem, f"Run `gpurig audit --image {image}`.")]
    findings = audit(subject, list(filter(None, map(_card, gpus)))).findings
    # The check of the spec already reports the cards that the tables are unsure of.
    return [it for it in findings if it.severity != "note" and it.code != UNKNOWN]


def _archive(tag_or_path: str) -> Path | None:
    """Return the path if the argument names an archive or an OCI layout, and None for a tag."""
    path = user_path(tag_or_path)
    # A project's folder often has the same name as its image, so not every folder counts.
    if path.is_file() or any((path / it).is_file() for it in ("oci-layout", "manifest.json")):
        return path
    if tag_or_path.endswith(_ARCHIVE_ENDINGS) or tag_or_path.startswith(("/", ".", "~")):
        problem = f"There is no archive or OCI layout at {path}."
        raise BadInput.of("image-missing", problem, "For any other folder, use --path.")
    return None


def _card(name: str) -> Card | None:
    """Look up a card. A name such as sm_130 is accepted even if the tables have no such chip."""
    if name.startswith("sm_") and name[3:].isascii() and name[3:].isdigit() and not card(name):
        return Card(name, "not in the tables", capability(name), (), 0, 0, None, None)
    return card(name)
