"""Files and folders on a host: telling gpurig's own from others, and swapping them."""

from __future__ import annotations

import ctypes
import hashlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

# The time of every file in a layer. One with another time was made or changed by someone else.
STAMP = 1_577_836_800
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


def state_folder(tree: str) -> str:
    """Beside the tree, so that it is on the same file system and the tree stays the image's."""
    parent, name = os.path.split(tree)
    return f"{parent}/.{name}.provision"


def stamp(path: str) -> None:
    os.utime(path, (STAMP, STAMP), follow_symlinks=False)


def sha256_of(path: str) -> str:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while chunk := file.read(1024 * 1024):
            digest.update(chunk)
    return digest.hexdigest()


def walk(folder: str) -> Iterator[os.DirEntry[str]]:
    """A folder comes after what it holds, so each can be removed in turn."""
    for entry in list(os.scandir(folder)) if os.path.isdir(folder) else ():
        if entry.is_dir(follow_symlinks=False):
            yield from walk(entry.path)
        yield entry


def remove(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    else:
        Path(path).unlink(missing_ok=True)


def share(source: str, destination: str) -> None:
    """A hard link where the file system allows one, else a copy."""
    try:
        os.link(source, destination, follow_symlinks=False)
    except OSError:
        shutil.copy2(source, destination, follow_symlinks=False)


def put_in_place(new: str, tree: str) -> None:
    """In one step where the file system can. What was there is left at `new`."""
    if not os.path.exists(tree):
        os.rename(new, tree)
        return
    paths = (_AT_FDCWD, os.fsencode(new), _AT_FDCWD, os.fsencode(tree))
    if ctypes.CDLL(None).renameat2(*paths, _RENAME_EXCHANGE) != 0:
        # NFS cannot exchange, and overlayfs copies a folder of its lower layer to move it.
        remove(f"{new}.old")
        shutil.move(tree, f"{new}.old")
        os.rename(new, tree)
        os.rename(f"{new}.old", new)
