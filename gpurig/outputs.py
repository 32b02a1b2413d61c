"""Refuses a bad output path before the long work starts."""

import os
from pathlib import Path

from gpurig.findings import BadInput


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
