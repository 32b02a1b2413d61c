"""Unpacks a layer over a folder as a container engine would, never writing outside the folder."""

import os
import shutil
from collections.abc import Hashable, Iterable
from pathlib import Path

from gpurig.image.entries import CAPABILITY, Entry, UnsafeArchive, to_disk
from gpurig.image.tars import EPOCH
from gpurig.image.whiteouts import WHITEOUT, Whiteout, layer_steps

_MOST_LINKS = 40


def unpack(entries: Iterable[Entry], root: Path, keep_owners: bool = True) -> None:
    """Apply one layer's entries and whiteouts to the folder `root`.

    `keep_owners` also sets each file's owner and capabilities, which only root may do.
    """
    root.mkdir(exist_ok=True)
    root.chmod(0o755)
    first_names: dict[Hashable, Path] = {}
    for entry in layer_steps(list(entries)):
        if isinstance(entry, Whiteout):
            _apply_whiteout(entry, root)
            continue
        parent, _, name = to_disk(entry.path).rpartition("/")
        path = _resolve_inside(root, parent) / name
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
    """Return the folder at `relative`, creating it if need be.

    Links and `..` are followed as in a chroot at `root`, so the result is always inside it.
    """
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


def _apply_whiteout(whiteout: Whiteout, root: Path) -> None:
    if whiteout.name in ("", ".", ".."):
        raise UnsafeArchive(f"{WHITEOUT}{whiteout.name} points outside its folder")
    folder = _resolve_inside(root, to_disk(whiteout.folder))
    for name in os.listdir(folder) if whiteout.name is None else [to_disk(whiteout.name)]:
        _remove(folder / name)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
