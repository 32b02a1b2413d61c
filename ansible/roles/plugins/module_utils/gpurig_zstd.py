"""Reads a zstd file through libzstd, which every host has because apt needs it."""

from __future__ import annotations

import ctypes
from typing import BinaryIO

CHUNK_BYTES = 1024 * 1024


class _Buffer(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("size", ctypes.c_size_t), ("used", ctypes.c_size_t))


class ZstdReader:
    """Can seek forwards only, which is all that tarfile does when it reads in order."""

    def __init__(self, source: BinaryIO) -> None:
        self._library = ctypes.CDLL("libzstd.so.1")
        self._library.ZSTD_createDStream.restype = ctypes.c_void_p
        self._library.ZSTD_decompressStream.restype = ctypes.c_ssize_t
        self._stream = ctypes.c_void_p(self._library.ZSTD_createDStream())
        self._source, self._position = source, 0
        self._packed = ctypes.create_string_buffer(CHUNK_BYTES)
        self._input = _Buffer(ctypes.addressof(self._packed), 0, 0)

    def read(self, size: int) -> bytes:
        plain = ctypes.create_string_buffer(size)
        output = _Buffer(ctypes.addressof(plain), size, 0)
        while output.used < size:
            if self._input.used == self._input.size:
                filled = self._source.readinto(self._packed)  # type: ignore[attr-defined]
                self._input.size, self._input.used = filled, 0
            before, arguments = output.used, map(ctypes.byref, (output, self._input))
            if self._library.ZSTD_decompressStream(self._stream, *arguments) < 0:
                raise OSError("the layer is not valid zstd")
            if not self._input.size and output.used == before:
                raise OSError("the layer ends early")
        self._position += size
        return plain.raw

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> None:
        if position < self._position:
            raise OSError("the layer cannot be read backwards")
        while self._position < position:
            self.read(min(position - self._position, CHUNK_BYTES))
