"""Finds PTX that a file holds as plain text, as the libraries that TVM compiles do."""

import re
from collections.abc import Iterator

from gpurig.audit.model import Code
from gpurig.audit.reading.fatbin import Buffer

_TARGET = b".target sm_"
_VERSION = re.compile(rb"\.version ([0-9]{1,2})\.([0-9])\s+(?://[^\n]*\s+)?\Z")
_NAME = re.compile(rb"\.target sm_([1-9][0-9]{1,2})([af]?)\b")
_KERNEL = re.compile(rb"\.entry\s")
# TVM's nvptx target marks its kernels as functions.
_KERNEL_OR_FUNCTION = re.compile(rb"\.(?:entry|func)\s")
_HEADER_BYTES = 200


def plain_ptx(data: Buffer, start: int, end: int, by_tvm: bool) -> Iterator[Code]:
    """One for each module with a kernel. Compilers hold the same words, but no kernel."""
    found = data.find(_TARGET, start, end)
    while found >= 0:
        following = data.find(_TARGET, found + 1, end)
        version = _VERSION.search(data[max(start, found - _HEADER_BYTES) : found])
        if version and (name := _NAME.match(data, found, end)):
            last = end if following < 0 else following
            if (terminator := data.find(b"\0", found, last)) >= 0:
                last = terminator
            if (_KERNEL_OR_FUNCTION if by_tvm else _KERNEL).search(data, found, last):
                yield Code("ptx", int(name[1]), name[2].decode(), int(version[1] + version[2]))
        found = following
