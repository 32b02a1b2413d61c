"""Describes the files of a layer, whether they lie in a folder, in a tar or in memory."""

import hashlib
import io
import os
import posixpath
import stat
import tarfile
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import IO, Literal, cast

from gpurig.findings import BadInput, Finding

CAPABILITY = "security.capability"
CAPABILITY_HEADER = f"SCHILY.xattr.{CAPABILITY}"


class UnsafeArchive(BadInput, tarfile.ReadError):
    """An entry of an archive would reach outside the folder that it is unpacked into.

    A caller that knows the archive's name can catch this as a tar error and report it better.
    Otherwise it reaches the user as a finding.
    """

    def __init__(self, reason: str) -> None:
        remedy = "Nothing was written outside it. Do not use this package or archive."
        super().__init__(Finding("bad-archive", "error", reason, remedy))


@dataclass(frozen=True)
class Entry:
    """One folder, file or symbolic link of a layer. `==` compares all but a file's content."""

    path: str  # Relative to the root, with no leading slash.
    kind: Literal["dir", "file", "symlink"]
    mode: int
    uid: int = 0
    gid: int = 0
    size: int = 0
    target: str = ""
    capability: str | None = None
    open: Callable[[], IO[bytes]] = field(default=io.BytesIO, compare=False, repr=False)
    # Entries with the same inode, other than None, are hard links to each other.
    inode: Hashable = field(default=None, compare=False, repr=False)

    def sha256(self) -> str:
        return content_sha256(self.open)

    def same_as(self, other: "Entry | None") -> bool:
        """Return whether the two entries are equal in content as well as in metadata."""
        if other is None or self != other:
            return False
        if other is self or not self.size:
            return True
        with self.open() as ours, other.open() as theirs:
            chunks = iter(partial(ours.read, 1 << 20), b"")
            return all(chunk == theirs.read(len(chunk)) for chunk in chunks)


def content_sha256(open_content: Callable[[], IO[bytes]]) -> str:
    with open_content() as content:
        return hashlib.file_digest(cast(io.BufferedReader, content), "sha256").hexdigest()


def opener(path: Path | str) -> Callable[[], IO[bytes]]:
    """Return a function that opens the file for reading, as an entry's or a layer's `open`."""
    return lambda: open(path, "rb")


def directory(path: str, mode: int = 0o755) -> Entry:
    return Entry(path, "dir", mode)


def symlink(path: str, target: str) -> Entry:
    return Entry(path, "symlink", 0o777, target=target)


def file(path: str, content: Path | bytes | str, mode: int = 0o644) -> Entry:
    """Return a file's entry. A `Path` is the file to take the content from, and a `str` is text."""
    if isinstance(content, Path):
        size = content.stat().st_size
        return Entry(path, "file", mode, size=size, open=opener(content))
    data = content.encode() if isinstance(content, str) else content
    return Entry(path, "file", mode, size=len(data), open=partial(io.BytesIO, data))


def from_disk(name: str) -> str:
    """Convert a file name from the builder's locale to UTF-8, which names in an image use."""
    return os.fsencode(name).decode(errors="surrogateescape")


def to_disk(name: str) -> str:
    """Convert a name in an image to the builder's locale. This is the inverse of `from_disk`."""
    return os.fsdecode(name.encode(errors="surrogateescape"))


def read_folder(folder: Path, under: str = "") -> Iterator[Entry]:
    """Yield an entry for everything in a folder, with `under` put before each path.

    Devices, pipes and sockets are left out, and hard links become separate copies.
    """
    for child in folder.iterdir():
        path, status = posixpath.join(under, from_disk(child.name)), child.lstat()
        entry = Entry(path, "dir", stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid)
        if stat.S_ISDIR(status.st_mode):
            yield entry
            yield from read_folder(child, path)
        elif stat.S_ISLNK(status.st_mode):
            yield replace(entry, kind="symlink", target=from_disk(os.readlink(child)))
        elif stat.S_ISREG(status.st_mode):
            yield replace(
                entry,
                kind="file",
                size=status.st_size,
                capability=_capability(child),
                open=opener(child),
            )


def read_staged(folder: Path, under: str = "") -> Iterator[Entry]:
    """Read a folder as `read_folder` does, but with root as the owner and standard modes.

    This keeps the builder's user and umask out of the layer.
    """
    for entry in read_folder(folder, under):
        mode = 0o777 if entry.kind == "symlink" else 0o755 if entry.mode & 0o100 else 0o644
        yield replace(entry, mode=mode, uid=0, gid=0, capability=None)


def read_tar(archive: tarfile.TarFile) -> Iterator[Entry]:
    """Yield a tar's entries, whose content can be read for as long as the archive is open."""
    files: dict[str, Entry] = {}
    for member in archive:
        path = _relative(member.name)
        entry = Entry(path, "dir", member.mode & 0o7777, member.uid, member.gid)
        if member.isdir() and path:
            yield entry
        elif member.issym():
            yield replace(entry, kind="symlink", mode=0o777, target=member.linkname)
        elif member.islnk():
            if _relative(member.linkname) not in files:
                raise UnsafeArchive(f"{member.name} is a hard link to nothing in the archive")
            yield replace(files[_relative(member.linkname)], path=path)
        elif member.isfile():
            files[path] = replace(
                entry,
                kind="file",
                size=member.size,
                capability=member.pax_headers.get(CAPABILITY_HEADER),
                open=cast(Callable[[], IO[bytes]], partial(archive.extractfile, member)),
                inode=member,
            )
            yield files[path]


def open_tar(source: Path | IO[bytes]) -> tarfile.TarFile:
    """Open a tar for reading, with its names taken as UTF-8 whatever the locale."""
    if isinstance(source, Path):
        return tarfile.open(source, encoding="utf-8")
    return tarfile.open(fileobj=source, encoding="utf-8")


def _relative(name: str) -> str:
    if ".." in name.split("/"):
        raise UnsafeArchive(f"{name} points outside the archive")
    return posixpath.normpath(f"/{name}").lstrip("/")


def _capability(path: Path) -> str | None:
    try:
        return os.getxattr(path, CAPABILITY).decode(errors="surrogateescape")
    except OSError:
        return None
