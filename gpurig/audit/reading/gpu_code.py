"""Finds the GPU code in a binary: NVIDIA's fatbin containers, and PTX that is held as plain text.

A fatbin's headers name each target, so very little has to be decompressed.
"""

import re
import struct
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import zstandard
from lz4.block import LZ4BlockError, decompress  # type: ignore[attr-defined]

from gpurig.audit.model import Build, Code, Malformed
from gpurig.image.tar_reader import Buffer

# A container starts with the magic number, version 1 and a header size of 16 bytes.
MAGIC = b"\x50\xed\x55\xba\x01\x00\x10\x00"
_CONTAINER = struct.Struct("<8xQ")
_ENTRY = struct.Struct("<H2xIQI4xHHI8xQ")
_UNPACKED_SIZE = struct.Struct("<56xQ")
_PTX, _CUBIN = 1, 2
_LZ4, _ZSTD, _ONE_CHIP, _ONE_FAMILY = 0x2000, 0x8000, 0x100000, 0x200000
_NOT_PADDING = re.compile(rb"[^\0]")
_MOST_ENTRIES, _MOST_BUILDS = 1024, 4096
_HIGHEST_SM = 999
# A cubin with no kernel holds only a few headers, so a larger one is taken to have kernels.
_LARGEST_EMPTY_CUBIN = 4096
_LARGEST_UNPACKED = 16 << 20
_RELEASE = re.compile(rb"Cuda compilation tools, release ([0-9]{1,2}\.[0-9])")

_PTX_TARGET = b".target sm_"
_PTX_VERSION = re.compile(rb"\.version ([0-9]{1,2})\.([0-9])\s+(?://[^\n]*\s+)?\Z")
_PTX_TARGET_NAME = re.compile(rb"\.target sm_([1-9][0-9]{1,2})([af]?)\b")
_KERNEL = re.compile(rb"\.entry\s")
# TVM's nvptx target marks its kernels as functions.
_KERNEL_OR_FUNCTION = re.compile(rb"\.(?:entry|func)\s")
_PTX_HEADER_BYTES = 200


class _Cubin(NamedTuple):
    size: int
    start: int
    packed_size: int
    flags: int


class Fatbins:
    """Counts the fatbin containers of one file, grouped by their targets."""

    def __init__(self, data: Buffer) -> None:
        self._data = data
        self._counts: Counter[tuple[tuple[Code, ...], bool]] = Counter()
        self._smallest: _Cubin | None = None

    @property
    def builds(self) -> tuple[Build, ...]:
        return tuple(Build(code, count, full) for (code, full), count in self._counts.items())

    @property
    def cuda(self) -> str | None:
        """The CUDA release that compiled the kernels, as one small cubin of the file records it."""
        cubin = self._unpacked(self._smallest) if self._smallest else b""
        if named := _RELEASE.search(cubin):
            return named[1].decode()
        # Older cubins have no such note, and give the release as their ELF version: 102 for 10.2.
        version = int.from_bytes(cubin[20:24], "little") if cubin.startswith(b"\x7fELF") else 0
        return f"{version // 10}.{version % 10}" if 70 <= version < 130 else None

    def add(self, code: tuple[Code, ...], has_kernels: bool = True) -> None:
        """Count one fatbin that has these targets."""
        if len(self._counts) >= _MOST_BUILDS:
            raise Malformed(f"its fatbins have over {_MOST_BUILDS} different sets of targets")
        self._counts[code, has_kernels] += 1

    def read_section(self, start: int, end: int) -> None:
        """Read a section that holds only containers, perhaps with zeros between them."""
        while start < end:
            if self._data[start : start + len(MAGIC)] == MAGIC:
                start = self._read_container(start, end)
            elif self._data[start]:
                raise Malformed("its fatbin section holds something that is not a fatbin")
            else:
                content = _NOT_PADDING.search(self._data, start, end)
                start = content.start() if content else end

    def search(self, start: int, end: int) -> None:
        """Find containers among other data, skipping any magic number that starts no valid one."""
        while (start := self._data.find(MAGIC, start, end)) >= 0:
            try:
                start = self._read_container(start, end)
            except Malformed:
                start += len(MAGIC)

    def _read_container(self, start: int, limit: int) -> int:
        """Count the container at `start`, and return the offset of its end."""
        first = start + _CONTAINER.size
        end: int = first + (first <= limit and _CONTAINER.unpack_from(self._data, start)[0])
        if end > limit:
            raise Malformed("a fatbin is cut short")
        entries = list(self._entries(first, end))
        cubins = [cubin for _, cubin in entries if cubin]
        has_kernels = not cubins or not all(map(self._is_empty, cubins))
        if cubins and has_kernels:
            self._smallest = min(filter(None, [self._smallest, max(cubins)]))
        if entries:
            self.add(tuple(sorted({code for code, _ in entries})), has_kernels)
        return end

    def _entries(self, start: int, end: int) -> Iterator[tuple[Code, _Cubin | None]]:
        for _ in range(_MOST_ENTRIES):
            if start == end:
                return
            if start + _ENTRY.size > end:
                raise Malformed("a fatbin's entry is cut short")
            kind, header, size, packed, minor, major, sm, flags = _ENTRY.unpack_from(
                self._data, start
            )
            if header < _ENTRY.size or start + header + size > end:
                raise Malformed("a fatbin's entry has an impossible size")
            if kind in (_PTX, _CUBIN) and not 0 < sm <= _HIGHEST_SM:
                raise Malformed(f"a fatbin's entry is for sm_{sm}, which does not exist")
            suffix = "a" if flags & _ONE_CHIP else ""
            if kind == _PTX:
                suffix = "f" if flags & _ONE_FAMILY else suffix
                yield Code("ptx", sm, suffix, major * 10 + minor), None
            elif kind == _CUBIN:
                # Machine code for a family runs wherever plain code does, so it gets no suffix.
                # cuobjdump lists it the same way.
                cubin = _Cubin(size, start + header, size, 0)
                if flags & (_LZ4 | _ZSTD) and header >= _UNPACKED_SIZE.size:
                    [unpacked] = _UNPACKED_SIZE.unpack_from(self._data, start)
                    cubin = _Cubin(unpacked, start + header, min(packed, size), flags)
                yield Code("sass", sm, suffix), cubin
            # Other kinds of entry, such as link-time IR, cannot be launched and are skipped.
            start += header + size
        raise Malformed(f"a fatbin has {_MOST_ENTRIES} entries or more")

    def _is_empty(self, cubin: _Cubin) -> bool:
        if cubin.size > _LARGEST_EMPTY_CUBIN:
            return False
        content = self._unpacked(cubin)
        return b".shstrtab" in content and b".text." not in content

    def _unpacked(self, cubin: _Cubin) -> bytes:
        """Return a cubin's content, or no bytes if it is too large or cannot be decompressed."""
        if max(cubin.size, cubin.packed_size) > _LARGEST_UNPACKED:
            return b""
        packed = self._data[cubin.start : cubin.start + cubin.packed_size]
        try:
            if cubin.flags & _ZSTD:
                return zstandard.ZstdDecompressor().stream_reader(packed).read(cubin.size)
            if cubin.flags & _LZ4:
                return bytes(decompress(packed, uncompressed_size=cubin.size))
        except (zstandard.ZstdError, LZ4BlockError):
            return b""
        return packed


def find_plain_ptx(data: Buffer, start: int, end: int, is_generated: bool) -> Iterator[Code]:
    """Yield the target of each PTX module in the range that has a kernel.

    Libraries that TVM compiles hold their PTX as plain text. Compilers hold the same directives as
    strings, but with no kernel after them.
    """
    found = data.find(_PTX_TARGET, start, end)
    while found >= 0:
        following = data.find(_PTX_TARGET, found + 1, end)
        version = _PTX_VERSION.search(data[max(start, found - _PTX_HEADER_BYTES) : found])
        if version and (name := _PTX_TARGET_NAME.match(data, found, end)):
            last = end if following < 0 else following
            if (terminator := data.find(b"\0", found, last)) >= 0:
                last = terminator
            if (_KERNEL_OR_FUNCTION if is_generated else _KERNEL).search(data, found, last):
                yield Code("ptx", int(name[1]), name[2].decode(), int(version[1] + version[2]))
        found = following
