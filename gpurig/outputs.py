"""Refuses a bad output path before the long work starts. Every flag that names one comes here."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from gpurig.findings import BadInput

_HEAD_BYTES = 1 << 16


@dataclass(frozen=True)
class Kind:
    """A kind of file that gpurig writes. One is known by its name's ending, or by its `mark`."""

    ending: str | None
    # Bytes that are near the start of every such file.
    mark: bytes


JUNIT = Kind(".xml", b"<testsuite")
IMAGE = Kind(".tar", b"blobs/sha256")
SIF = Kind(".sif", b"SIF_MAGIC")
BUNDLE = Kind(".tar", b"bundle.json\0")
SBOM = Kind(".json", b'"bom-ref"')
VARIABLES = Kind(None, b"gpurig_format")


def require_output(path: Path, flag: str, kind: Kind, inputs: Iterable[Path | None] = ()) -> None:
    """Raise BadInput unless `path` can be written, and is no input and no other kind of file."""
    require_writable(path, flag)
    require_no_input(path, flag, inputs)
    if kind.ending and path.name.endswith(kind.ending):
        return
    remedy = f"End the name with {kind.ending}." if kind.ending else f"Give {flag} a new file."
    names = (".yaml", ".yml", ".lock") if kind.ending else ("gpurig.yaml", ".lock")
    if path.name.endswith(names):
        problem = f"{flag} {path} is named like a spec or a lock, which it would replace."
        raise BadInput.of("bad-flag", problem, remedy)
    if path.exists():
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
        if head and kind.mark not in head:
            problem = f"{flag} would replace {path}, which is another kind of file."
            raise BadInput.of("bad-flag", problem, remedy)


def require_no_input(path: Path, flag: str, inputs: Iterable[Path | None]) -> None:
    for it in filter(None, inputs):
        if path.resolve() == it.resolve() or (path.exists() and it.exists() and path.samefile(it)):
            problem = f"{flag} would replace {it}, which this command also uses."
            raise BadInput.of("bad-flag", problem, f"Give {flag} another path.")


def require_writable(path: Path, flag: str) -> None:
    """Raise BadInput unless a file can be written at the path that `flag` gave."""
    folder = path.resolve().parent
    if path.exists() and not path.is_file():
        reason = "it is not a regular file"
    elif not folder.is_dir():
        reason = f"there is no folder {folder}"
    elif not os.access(folder, os.W_OK):
        reason = f"you may not write in {folder}"
    else:
        return
    raise BadInput.of("bad-flag", f"Cannot write {path}: {reason}.", f"Give {flag} another path.")


def require_folder(path: Path, flag: str) -> None:
    """Raise BadInput unless the folder can be written in. It need not exist yet."""
    nearest = next(
        folder for folder in (path.absolute(), *path.absolute().parents) if folder.exists()
    )
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        problem = f"Cannot write in {path}: {nearest} is not a folder that you may write in."
        raise BadInput.of("bad-flag", problem, f"Give {flag} another path.")
