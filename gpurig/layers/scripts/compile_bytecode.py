"""Writes reproducible bytecode. Runs under the image's own Python, 3.6 or later.

Usage: compile_bytecode.py FOLDER SHARE SHARES

The modules under FOLDER are divided into SHARES parts, and this process compiles part number SHARE.
"""

import hashlib
import importlib.util
import marshal
import os
import struct
import sys
import types
import warnings
from typing import Any, Dict, FrozenSet, Iterable, Iterator

# The flags of a .pyc file that Python validates by the source's hash, not its time (PEP 552).
CHECKED_HASH = (0b11).to_bytes(4, "little")
# The version of the marshal format. Later versions record reference counts and interning, which
# vary with memory addresses and with what the process did before. In this version, equal values
# give equal bytes.
PLAIN_FORMAT = 2
SET_HEADER_BYTES = 5
# The time of every file in a layer, 2020-01-01, by which Python 3.6 validates bytecode.
FILE_TIME = 1577836800
SLICE_TYPE = b":"


def constant_sets(values: Iterable[object]) -> Iterator[FrozenSet[str]]:
    for value in values:
        if isinstance(value, frozenset):
            yield value
        elif isinstance(value, types.CodeType):
            yield from constant_sets(value.co_consts)


def without_slices(value: Any, written: Dict[bytes, bytes]) -> Any:
    """Return `value` with each slice constant replaced by a unique stand-in.

    From Python 3.14 a constant can be a slice, which marshal reads in PLAIN_FORMAT but refuses to
    write. `written` receives the marshalled bytes of each stand-in and of the slice that it
    replaces.
    """
    if isinstance(value, types.CodeType):
        return value.replace(co_consts=without_slices(value.co_consts, written))
    if isinstance(value, tuple):
        return tuple(without_slices(item, written) for item in value)
    if not isinstance(value, slice):
        return value
    bounds = (marshal.dumps(it, PLAIN_FORMAT) for it in (value.start, value.stop, value.step))
    encoded = SLICE_TYPE + b"".join(bounds)
    stand_in = hashlib.sha256(encoded).digest()
    written[marshal.dumps(stand_in, PLAIN_FORMAT)] = encoded
    return stand_in


def serialise(code: types.CodeType) -> bytes:
    """Marshal `code` into bytes that are the same in every run."""
    slices: Dict[bytes, bytes] = {}
    plain = without_slices(code, slices) if sys.version_info >= (3, 14) else code
    data = marshal.dumps(plain, PLAIN_FORMAT)
    for stand_in, encoded in slices.items():
        data = data.replace(stand_in, encoded)
    # Before 3.11, a set is written in hash order, and the hash of None is its address.
    for value in constant_sets([code]):
        written = marshal.dumps(value, PLAIN_FORMAT)
        items = sorted(marshal.dumps(item, PLAIN_FORMAT) for item in value)
        data = data.replace(written, written[:SET_HEADER_BYTES] + b"".join(items))
    return data


def validation(source: bytes) -> bytes:
    """Return the part of the header by which Python knows that the bytecode is the source's."""
    if hasattr(importlib.util, "source_hash"):
        return CHECKED_HASH + importlib.util.source_hash(source)
    return struct.pack("<II", FILE_TIME, len(source))


def compile_file(staged: str) -> None:
    with open(staged, "rb") as file:
        source = file.read()
    try:
        # Only the base name is stored, because the format repeats it in each function. Python
        # replaces it with the whole path on import.
        code = compile(source, os.path.basename(staged), "exec", dont_inherit=True)
    # The parser raises MemoryError for an expression that is nested too deeply.
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return  # Packages ship templates and Python 2 files, which nothing imports.
    output = importlib.util.cache_from_source(staged)
    os.makedirs(os.path.dirname(output), exist_ok=True)
    with open(output, "wb") as file:
        file.write(importlib.util.MAGIC_NUMBER + validation(source))
        file.write(serialise(code))


def sources(staged: str) -> Iterator[str]:
    for folder, _, names in os.walk(staged):
        paths = (os.path.join(folder, name) for name in names if name.endswith(".py"))
        yield from (path for path in paths if not os.path.islink(path))


def main(staged: str, share: str, shares: str) -> None:
    warnings.simplefilter("ignore")
    for path in sorted(sources(staged))[int(share) :: int(shares)]:
        compile_file(path)


if __name__ == "__main__":
    main(*sys.argv[1:])
