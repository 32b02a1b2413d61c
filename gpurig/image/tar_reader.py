"""Reads untrusted tars with bounded memory.

A plain tar on disk is read in place, through a memory map. A compressed tar is read as a stream.
"""

import gzip
import io
import lzma
import mmap
import os
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, NamedTuple, Self, cast

import zstandard
from isal import igzip, isal_zlib

Buffer = bytes | mmap.mmap

MOST_MEMBERS = 2_000_000
# The errors that tarfile and the decompressors raise on damaged input.
DAMAGE = (
    tarfile.TarError,
    gzip.BadGzipFile,
    zlib.error,
    cast(type[Exception], isal_zlib.error),
    lzma.LZMAError,
    zstandard.ZstdError,
    EOFError,
    ValueError,
    OverflowError,
    RecursionError,
)
_LONGEST_PATH = 4096
_LARGEST_HEADER = 1 << 20
_HEADER_TYPES = (b"x", b"g", b"X", b"L", b"K")
_DECOMPRESSORS: dict[bytes, Any] = {
    b"\x1f\x8b": igzip.open,
    b"\x28\xb5\x2f\xfd": lambda it: zstandard.ZstdDecompressor().stream_reader(
        it, read_across_frames=True, closefd=False
    ),
    b"\xfd7zXZ\0": lzma.open,
}


@contextmanager
def mapped(file: IO[bytes]) -> Iterator[Buffer]:
    """Map a file into memory for reading. An empty file cannot be mapped, and gives empty bytes."""
    if not file.seek(0, 2):
        yield b""
        return
    with mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        yield data


class _Header(tarfile.TarInfo):
    """A tar header that is checked more strictly than tarfile checks it.

    tarfile takes a bad header for the end of the archive, and reads an extended header of any size
    into memory.
    """

    @classmethod
    def frombuf(cls, buf: bytes | bytearray, encoding: str, errors: str) -> Self:
        try:
            header = super().frombuf(buf, encoding, errors)
        except tarfile.HeaderError as error:
            if buf.strip(b"\0"):
                raise tarfile.ReadError(str(error)) from None
            raise
        if header.size < 0 or (header.type in _HEADER_TYPES and header.size > _LARGEST_HEADER):
            raise tarfile.ReadError("a header has an impossible size")
        return header


class Window(io.RawIOBase):
    """A part of a memory-mapped file, which can be read as a file or directly through `data`."""

    def __init__(self, data: Buffer, start: int, size: int) -> None:
        self.data, self.start, self.size = data, start, max(0, min(size, len(data) - start))
        self._position = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any, /) -> int:
        content = self.read(len(buffer))
        buffer[: len(content)] = content
        return len(content)

    def read(self, size: int = -1, /) -> bytes:
        end = self.size if size < 0 else min(self.size, self._position + size)
        content = self.data[self.start + self._position : self.start + end]
        self._position += len(content)
        return content

    def seek(self, offset: int, whence: int = 0, /) -> int:
        self._position = max(0, offset + (0, self._position, self.size)[whence])
        return self._position


class Span(NamedTuple):
    """The position of a run of bytes within a file."""

    start: int
    size: int


class _SpanReader(io.RawIOBase):
    def __init__(self, descriptor: int, span: Span) -> None:
        self._descriptor, self._span, self._position = descriptor, span, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0, /) -> int:
        self._position = max(0, offset + (0, self._position, self._span.size)[whence])
        return self._position

    def readinto(self, buffer: Any, /) -> int:
        room = memoryview(buffer)[: max(0, self._span.size - self._position)]
        count = os.preadv(self._descriptor, [room], self._span.start + self._position)
        self._position += count
        return count

    def close(self) -> None:
        if not self.closed:
            os.close(self._descriptor)
        super().close()


def open_span(file: IO[bytes], span: Span) -> IO[bytes]:
    """Open a part of a file as a stream, which stays usable after `file` is closed.

    Use this to read a whole layer: the pages read through a `Window` count as the process's memory.
    """
    return cast(IO[bytes], io.BufferedReader(_SpanReader(os.dup(file.fileno()), span)))


def head_of(source: Window | io.BufferedReader) -> bytes:
    """Return the first tar block's worth of bytes, without consuming them."""
    if isinstance(source, Window):
        return source.data[source.start : source.start + min(source.size, tarfile.BLOCKSIZE)]
    return source.peek(tarfile.BLOCKSIZE)[: tarfile.BLOCKSIZE]


def decompressed(source: Window | io.BufferedReader) -> IO[bytes]:
    """Return a stream of the plain bytes, which is `source` itself if it is not compressed."""
    head = head_of(source)
    found = (it(source) for magic, it in _DECOMPRESSORS.items() if head.startswith(magic))
    return cast(IO[bytes], next(found, source))


def walk_tar(
    source: Window | io.BufferedReader,
) -> Iterator[tuple[tarfile.TarInfo, Window | io.BufferedReader | None]]:
    """Yield each header of a tar, with the content if it is a regular file and otherwise None.

    Content that comes as a `Window` stays readable. Content that comes as a stream is readable only
    until the next entry is asked for. A damaged tar raises one of `DAMAGE`.
    """
    stream = decompressed(source)
    window = stream if isinstance(stream, Window) else None
    with tarfile.open(
        fileobj=stream,
        mode="r:" if window else "r|",
        tarinfo=_Header,
        encoding="utf-8",
        errors="backslashreplace",
        bufsize=1 << 16,
    ) as archive:
        for _ in range(MOST_MEMBERS):
            if (entry := archive.next()) is None:
                return
            archive.members.clear()  # type: ignore[attr-defined]
            if entry.size < 0 or max(len(entry.name), len(entry.linkname)) > _LONGEST_PATH:
                raise tarfile.ReadError("an entry has an impossible size or name")
            if not entry.isfile():
                yield entry, None
            elif window and not entry.issparse():
                if entry.offset_data + entry.size > window.size:
                    raise tarfile.ReadError(f"it ends within {entry.name}")
                yield entry, Window(window.data, window.start + entry.offset_data, entry.size)
            else:
                yield entry, cast(io.BufferedReader, archive.extractfile(entry))
        raise tarfile.ReadError(f"it has {MOST_MEMBERS:,} entries or more")
