"""Writes reproducible tars: the same entries give the same bytes, in whatever order they come."""

import hashlib
import posixpath
import tarfile
from collections.abc import Hashable, Iterable, Iterator
from pathlib import Path

from gpurig.image.entries import CAPABILITY_HEADER, Entry, directory

# The modification time of every file: 2020-01-01. Zip files cannot hold a time before 1980, so zero
# would break the building of wheels in the image.
EPOCH = 1_577_836_800
_CHUNK_BYTES = 1024 * 1024
_TYPES = {"dir": tarfile.DIRTYPE, "file": tarfile.REGTYPE, "symlink": tarfile.SYMTYPE}


def tar_chunks(entries: Iterable[Entry], add_parents: bool = True) -> Iterator[bytes]:
    """Yield the bytes of a tar of the entries, sorted by path.

    If two entries have the same path, the later one is used. With `add_parents`, folders that have
    no entry are given one.
    """
    by_path = {entry.path: entry for entry in entries}
    for path in list(by_path) if add_parents else ():
        while (path := posixpath.dirname(path)) and path not in by_path:
            by_path[path] = directory(path)
    first_names: dict[Hashable, str] = {}
    for path in sorted(by_path, key=lambda path: path.split("/")):
        entry = by_path[path]
        first = path if entry.inode is None else first_names.setdefault(entry.inode, path)
        yield _header(entry, hard_link_to=first if first != path else None)
        if entry.kind == "file" and first == path:
            yield from _content(entry)
    yield bytes(2 * tarfile.BLOCKSIZE)


def write_tar(entries: Iterable[Entry], path: Path) -> str:
    """Write the entries to `path` as a tar, and return the tar's digest."""
    digest = hashlib.sha256()
    with path.open("wb") as output:
        for chunk in tar_chunks(entries):
            digest.update(chunk)
            output.write(chunk)
    return f"sha256:{digest.hexdigest()}"


def _header(entry: Entry, hard_link_to: str | None) -> bytes:
    info = tarfile.TarInfo(entry.path)
    info.mode, info.uid, info.gid, info.mtime = entry.mode, entry.uid, entry.gid, EPOCH
    if hard_link_to is None:
        info.type, info.size, info.linkname = _TYPES[entry.kind], entry.size, entry.target
    else:
        info.type, info.linkname = tarfile.LNKTYPE, hard_link_to
    if entry.capability is not None:
        info.pax_headers = {CAPABILITY_HEADER: entry.capability}
    return info.tobuf(tarfile.PAX_FORMAT, "utf-8", "surrogateescape")


def _content(entry: Entry) -> Iterator[bytes]:
    left = entry.size
    with entry.open() as content:
        while left:
            chunk = content.read(min(left, _CHUNK_BYTES))
            if not chunk:
                raise tarfile.ReadError(f"{entry.path} ends {left:,} bytes early")
            left -= len(chunk)
            yield chunk
    if padding := -entry.size % tarfile.BLOCKSIZE:
        yield bytes(padding)
