"""Reads a zstd file through libzstd, which every host has because apt needs it."""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from io import BufferedReader

_CHUNK_BYTES = 2 * 1024 * 1024


class _Buffer(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("size", ctypes.c_size_t), ("used", ctypes.c_size_t))


class ZstdReader:
    """Can seek forwards only, which is all that tarfile does when it reads in order."""

    def __init__(self, source: BufferedReader) -> None:
        self._chunks = _one_ahead(_decompressed(source))
        self._rest, self._position = memoryview(b""), 0

    def pieces(self, size: int) -> Iterator[memoryview]:
        """Yields the next bytes without copying them. Each piece is valid until the next."""
        end = self._position + size
        while wanted := end - self._position:
            self._rest = self._rest or next(self._chunks, self._rest)
            if not self._rest:
                raise OSError("the layer ends early")
            piece, self._rest = self._rest[:wanted], self._rest[wanted:]
            self._position += len(piece)
            yield piece

    def read(self, size: int) -> bytes:
        return b"".join(map(bytes, self.pieces(size)))

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> None:
        if position < self._position:
            raise OSError("the layer cannot be read backwards")
        for _ in self.pieces(position - self._position):
            pass

    def close(self) -> None:
        self._chunks.close()


def _one_ahead(chunks: Iterator[memoryview]) -> Generator[memoryview, None, None]:
    """Makes each chunk while the one before is written, which takes about as long."""
    with ThreadPoolExecutor(1) as worker:
        coming = worker.submit(next, chunks, None)
        while chunk := coming.result():
            coming = worker.submit(next, chunks, None)
            yield chunk


def _decompressed(source: BufferedReader) -> Iterator[memoryview]:
    """Yields the plain bytes, from two buffers in turn."""
    library = ctypes.CDLL("libzstd.so.1")
    library.ZSTD_createDStream.restype = ctypes.c_void_p
    library.ZSTD_decompressStream.restype = ctypes.c_ssize_t
    stream = ctypes.c_void_p(library.ZSTD_createDStream())
    packed, *buffers = (ctypes.create_string_buffer(_CHUNK_BYTES) for _ in range(3))
    given = _Buffer(ctypes.addressof(packed), 0, 0)
    for plain in itertools.cycle(buffers):
        output = _Buffer(ctypes.addressof(plain), _CHUNK_BYTES, 0)
        while output.used < output.size:
            if given.used == given.size:
                given.size, given.used = source.readinto(packed), 0
            before = output.used
            if library.ZSTD_decompressStream(stream, *map(ctypes.byref, (output, given))) < 0:
                raise OSError("the layer is not valid zstd")
            if not given.size and output.used == before:
                break
        yield memoryview(plain).cast("B")[: output.used]
