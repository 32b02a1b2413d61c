"""File operations on a host: marking files as gpurig's, linking them, and swapping folders."""

from __future__ import annotations

import ctypes
import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

# The time of every file in a layer. One with another time was made or changed by someone else.
STAMP = 1_577_836_800
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


def state_folder(tree: str) -> str:
    """Returns the folder for a tree's manifest and staged files.

    It is beside the tree, so that it is on the same file system and adds nothing to the tree.
    """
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
    """Yields every entry below a folder, contents first, so that each can be removed in turn."""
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
    """Makes a hard link where the file system allows one, and otherwise a copy."""
    try:
        os.link(source, destination, follow_symlinks=False)
    except OSError:
        shutil.copy2(source, destination, follow_symlinks=False)


def flush_to_disk(folder: str) -> None:
    """Waits until the folder's whole file system would survive a power cut."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        library = ctypes.CDLL(None, use_errno=True)
        if library.syncfs(descriptor) != 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), folder)
    finally:
        os.close(descriptor)


def read_record(path: Path) -> dict[str, Any]:
    """Returns a JSON file's object. One that is absent, or that a power cut spoilt, is empty."""
    try:
        return dict(json.loads(path.read_text()))
    except (FileNotFoundError, ValueError):
        return {}


def make_folders(folder: Path) -> list[str]:
    """Makes a folder and its parents, and returns those that were absent."""
    absent = [str(it) for it in (folder, *folder.parents) if not it.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    return absent


def remove_empty_folders(folders: Iterable[str]) -> None:
    for folder in sorted(folders, reverse=True):
        with suppress(OSError):
            os.rmdir(folder)


def put_in_place(new: str, tree: str) -> None:
    """Swaps `new` with `tree`, atomically where the file system can. The old tree ends at `new`."""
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
