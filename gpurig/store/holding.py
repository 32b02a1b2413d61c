"""Files that a process holds for as long as it works on something.

The kernel lets go of them however the process ends, so one that nobody holds marks a leftover.
"""

import fcntl
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def held(path: Path) -> Iterator[None]:
    """Wait for the file, making it if need be, and remove it afterwards."""
    while True:
        with path.open("ab") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if not _is_still_at(path, file):  # Its last holder removed it meanwhile.
                continue
            try:
                yield
            finally:
                path.unlink(missing_ok=True)
            return


def abandoned(paths: Iterable[Path]) -> Iterator[Path]:
    """Those that nobody holds. Each is held while the caller deals with it."""
    for path in paths:
        with suppress(OSError), path.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if _is_still_at(path, file):
                yield path


def _is_still_at(path: Path, file: BinaryIO) -> bool:
    try:
        return os.path.samestat(path.stat(), os.fstat(file.fileno()))
    except FileNotFoundError:
        return False
