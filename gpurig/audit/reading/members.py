"""Turns the entries of a layer, and single files, into members of the audit's tree.

Only ELF files and the dynamic loader's settings files are read beyond their first bytes.
"""

import io
import mmap
import re
import shutil
import tarfile
import tempfile
from typing import IO

from gpurig.audit.model import Binary, Member
from gpurig.audit.reading import elf
from gpurig.image.tar_reader import (
    Buffer,
    Window,
    mapped,
    walk_tar,
)
from gpurig.store.cache import cache_folder

LARGEST_BINARY = 16 * 10**9
_LARGEST_SETTINGS = 65536
_SETTINGS = re.compile(r"(?:^|/)(?:ld\.so\.conf[^/]*|ld\.so\.conf\.d/[^/]+|ld-musl-[^/]+\.path)$")
_DEBUG_SYMBOLS = re.compile(r"(?:^|/)usr/lib/debug/|\.debug$")


def from_buffer(path: str, data: Buffer, start: int, size: int) -> Member:
    """Return the member for a file whose content is the `size` bytes at `start` in `data`."""
    if _SETTINGS.search(path):
        return _settings(path, data[start : start + min(size, _LARGEST_SETTINGS)])
    if not _is_binary(path, data[start : start + min(size, len(elf.MAGIC))]):
        return Member(path, "file")
    binary = elf.read_binary(data, start, size)
    if isinstance(data, mmap.mmap):
        # Release the pages that were read, or they would count as this process's memory.
        data.madvise(mmap.MADV_DONTNEED)
    return Member(path, "file", binary=binary)


def from_stream(path: str, stream: IO[bytes], size: int) -> Member:
    """Return the member for a file whose content can be read only once, from start to end."""
    if _SETTINGS.search(path):
        return _settings(path, stream.read(_LARGEST_SETTINGS))
    head = stream.read(len(elf.MAGIC))
    if not _is_binary(path, head):
        return Member(path, "file")
    if size > LARGEST_BINARY:
        damage = f"it claims {size:,} bytes, and the limit is {LARGEST_BINARY:,}"
        return Member(path, "file", binary=Binary(size, damage=damage))
    # An ELF file's section table is at its end and a stream cannot go back, so copy it to disk.
    with tempfile.TemporaryFile(dir=cache_folder("tmp")) as copy:
        copy.write(head)
        shutil.copyfileobj(stream, copy, 1 << 20)
        with mapped(copy) as data:
            return from_buffer(path, data, 0, len(data))


def _is_binary(path: str, head: bytes) -> bool:
    return head == elf.MAGIC and not _DEBUG_SYMBOLS.search(path)


def _settings(path: str, content: bytes) -> Member:
    return Member(path, "file", content.decode(errors="backslashreplace"))


def read_layer(source: Window | io.BufferedReader) -> list[Member]:
    """Return a member for each entry of a layer's tar, which may be compressed."""
    return [_member(entry, content) for entry, content in walk_tar(source)]


def _member(entry: tarfile.TarInfo, content: Window | io.BufferedReader | None) -> Member:
    if ".." in entry.name.split("/"):
        return Member(entry.name, "outside")
    if isinstance(content, Window):
        return from_buffer(entry.name, content.data, content.start, content.size)
    if content is not None:
        return from_stream(entry.name, content, entry.size)
    if entry.issym() or entry.islnk():
        return Member(entry.name, "symlink" if entry.issym() else "hardlink", entry.linkname)
    return Member(entry.name, "dir" if entry.isdir() else "file")
