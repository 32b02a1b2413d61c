"""Tiny ELF files that stand in for the CUDA libraries while ldconfig runs.

ldconfig needs only a library's name and soname, so the real libraries, a gigabyte or more, need not
be copied into the sandbox.
"""

import posixpath
import struct
from collections.abc import Iterator

from elftools.common.exceptions import ELFError
from elftools.elf.dynamic import DynamicSegment
from elftools.elf.elffile import ELFFile

from gpurig.image.entries import Entry, file
from gpurig.image.oci import Layer
from gpurig.layers.cache import cached_layer, layer_key, save_layer
from gpurig.layers.environment import CUDA_LIBRARIES

_FILE_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
_SEGMENT = struct.Struct("<IIQQQQQQ")
_DYNAMIC = struct.Struct("<qQqQqQ")
_IDENTITY = b"\x7fELF\x02\x01\x01"  # 64-bit, little-endian, version 1.
_ET_DYN, _EM_X86_64 = 3, 62
_PT_LOAD, _PT_DYNAMIC, _READABLE = 1, 2, 4
_DT_NULL, _DT_STRTAB, _DT_SONAME = 0, 5, 14


def placeholder_layer(cuda: Layer) -> Layer:
    """Return the placeholders as a cached layer, since opening the real one means hashing it."""
    key = layer_key("placeholders", cuda.digest)
    return cached_layer(cuda.name, key) or save_layer(cuda.name, key, library_placeholders(cuda))


def library_placeholders(cuda: Layer) -> Iterator[Entry]:
    """Yield the links in the layer's library folder, and a placeholder for each shared library."""
    with cuda.entries() as entries:
        for entry in entries:
            if posixpath.dirname(entry.path) != CUDA_LIBRARIES.lstrip("/"):
                continue
            if entry.kind == "symlink" and entry.target.startswith("/"):
                # It leads into a wheel, where each library has its soname as its name.
                yield file(entry.path, placeholder_library(posixpath.basename(entry.target)))
            elif entry.kind == "symlink":
                yield entry
            elif entry.kind == "file" and (soname := _soname(entry)):
                yield file(entry.path, placeholder_library(soname))


def _soname(library: Entry) -> str | None:
    with library.open() as content:
        try:
            for segment in ELFFile(content).iter_segments():
                if isinstance(segment, DynamicSegment):
                    for tag in segment.iter_tags("DT_SONAME"):
                        return str(vars(tag)["soname"])
        except ELFError:
            # The file is not ELF, as with a static library.
            pass
    return None


def placeholder_library(soname: str) -> bytes:
    """Return a minimal x86-64 shared library that holds nothing but its soname."""
    dynamic_at = _FILE_HEADER.size + 2 * _SEGMENT.size
    strings_at = dynamic_at + _DYNAMIC.size
    strings = b"\0" + soname.encode() + b"\0"

    def segment(kind: int, start: int, size: int) -> bytes:
        return _SEGMENT.pack(kind, _READABLE, start, start, start, size, size, 8)

    sizes = (_FILE_HEADER.size, _SEGMENT.size, 2, 0, 0, 0)
    return b"".join(
        [
            _FILE_HEADER.pack(
                _IDENTITY, _ET_DYN, _EM_X86_64, 1, 0, _FILE_HEADER.size, 0, 0, *sizes
            ),
            segment(_PT_LOAD, 0, strings_at + len(strings)),
            segment(_PT_DYNAMIC, dynamic_at, _DYNAMIC.size),
            _DYNAMIC.pack(_DT_STRTAB, strings_at, _DT_SONAME, 1, _DT_NULL, 0),
            strings,
        ]
    )
