"""Lays entries over a folder as a container engine would, never writing outside it."""

import os
import shutil
from collections.abc import Hashable, Iterable
from pathlib import Path

from gpurig.image.entries import CAPABILITY, Entry, UnsafeArchive, to_disk
from gpurig.image.tars import EPOCH, WHITEOUT

_OPAQUE = ".wh..wh..opq"
_MOST_LINKS = 40


def unpack(entries: Iterable[Entry], root: Path, keep_owners: bool = True) -> None:
    root.mkdir(exist_ok=True)
    root.chmod(0o755)
    first_names: dict[Hashable, Path] = {}
    # Whiteouts hide only what lower layers hold, so they go first.
    for entry in sorted(entries, key=lambda entry: WHITEOUT not in entry.path):
        parent, _, name = to_disk(entry.path).rpartition("/")
        folder = _resolve_inside(root, parent)
        if name.startswith(WHITEOUT):
            _hide(folder, name)
            continue
        path = folder / name
        if entry.kind != "dir" or path.is_symlink() or not path.is_dir():
            _remove(path)
        first = first_names.setdefault(entry.inode, path) if entry.inode else path
        if first != path:
            _link(first, path, root)
        else:
            _create(entry, path, keep_owners)


def _link(first: Path, path: Path, root: Path) -> None:
    if not first.resolve().is_relative_to(root.resolve()):
        raise UnsafeArchive(f"{path.relative_to(root)} links to a file outside the archive")
    os.link(first, path)


def _create(entry: Entry, path: Path, keep_owners: bool) -> None:
    if entry.kind == "dir":
        path.mkdir(exist_ok=True)
    elif entry.kind == "symlink":
        path.symlink_to(to_disk(entry.target))
    else:
        with entry.open() as content, path.open("xb") as output:
            shutil.copyfileobj(content, output, 1024 * 1024)
    if keep_owners:
        os.lchown(path, entry.uid, entry.gid)
    if entry.kind != "symlink":
        path.chmod(entry.mode)
    if keep_owners and entry.capability is not None:
        os.setxattr(path, CAPABILITY, entry.capability.encode(errors="surrogateescape"))
    os.utime(path, (EPOCH, EPOCH), follow_symlinks=False)


def _resolve_inside(root: Path, relative: str) -> Path:
    """The folder, made if need be, with links followed as if `root` were the root."""
    folder, pending, links = root, relative.split("/")[::-1], 0
    while pending:
        part = pending.pop()
        if part == "..":
            folder = folder if folder == root else folder.parent
        elif (folder / part).is_symlink() and part not in ("", "."):
            links += 1
            if links > _MOST_LINKS:
                raise UnsafeArchive(f"{relative} lies behind a loop of links")
            target = os.readlink(folder / part)
            folder = root if target.startswith("/") else folder
            pending += target.split("/")[::-1]
        else:
            folder /= part
            if not folder.is_dir():
                folder.mkdir()
                folder.chmod(0o755)
    return folder


def _hide(folder: Path, whiteout: str) -> None:
    name = whiteout.removeprefix(WHITEOUT)
    if name in ("", ".", ".."):
        raise UnsafeArchive(f"{whiteout} points outside its folder")
    for path in list(folder.iterdir()) if whiteout == _OPAQUE else [folder / name]:
        _remove(path)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
