"""Reads the files of wheels, the biggest only when their layer is written."""

import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import IO, BinaryIO, cast

from elftools.common.exceptions import ELFError
from installer import sources
from installer.exceptions import InstallerError
from installer.records import Hash
from isal import isal_zlib

from gpurig.findings import Faulty
from gpurig.lock.wheel_contents import module_file

BIG_FILE_BYTES = 4_000_000
_BAD_STREAM = cast(type[Exception], isal_zlib.error)  # Its stubs call it an instance.
_DAMAGE = (
    InstallerError,
    zipfile.BadZipFile,
    _BAD_STREAM,
    ELFError,
    EOFError,
    ValueError,
    KeyError,
)


@dataclass(frozen=True)
class WheelFile:
    name: str
    path: Path
    left_out: frozenset[str] = frozenset()  # As `module_file` names them.


@dataclass(frozen=True)
class BigFile:
    wheel: WheelFile
    member: zipfile.ZipInfo
    listed_hash: Hash  # As pip does, this takes the word of the wheel's RECORD.


class Source(sources.WheelFile):
    def __init__(self, wheel: WheelFile, archive: zipfile.ZipFile) -> None:
        archive.filename = wheel.name  # installer reads the project's name from it.
        super().__init__(archive)
        self._wheel, self._archive = wheel, archive
        # The file whose turn it is, if that is a big one.
        self.big_file: BigFile | None = None

    def get_contents(self) -> Iterator[sources.WheelContentElement]:
        for record, content, is_executable in super().get_contents():
            name, listed, size = record
            if module_file(name) in self._wheel.left_out:
                continue
            member, self.big_file = self._archive.getinfo(name), None
            is_listed = listed.startswith("sha256=") and size == str(member.file_size)
            if is_listed and member.file_size >= BIG_FILE_BYTES:
                self.big_file = BigFile(self._wheel, member, Hash.parse(listed))
            yield record, cast(BinaryIO, _faster(content)), is_executable


class BigFiles:
    """Keeps one wheel open, since a layer's files come in the order of their paths."""

    def __init__(self) -> None:
        self._archive = lru_cache(maxsize=1)(zipfile.ZipFile)

    def open(self, file: BigFile) -> IO[bytes]:
        content = _faster(self._archive(file.wheel.path).open(file.member))
        return cast(IO[bytes], _Checked(file.wheel, content))


class _Checked(io.BufferedIOBase):
    def __init__(self, wheel: WheelFile, content: IO[bytes]) -> None:
        self._wheel, self._content = wheel, content

    def readable(self) -> bool:
        return True

    def read(self, size: int | None = -1) -> bytes:
        with damage_reported(self._wheel):
            return self._content.read(-1 if size is None else size)

    def close(self) -> None:
        self._content.close()
        super().close()


@contextmanager
def damage_reported(wheel: WheelFile) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        problem = f"{wheel.name} is not a valid wheel: {error}"
        raise Faulty.of("install-failed", problem, "Ask for another version.") from None


def _faster(member: IO[bytes]) -> IO[bytes]:
    """ISA-L inflates far faster than zlib, and zipfile has no setting for it."""
    if vars(member).get("_compress_type") == zipfile.ZIP_DEFLATED:
        vars(member)["_decompressor"] = isal_zlib.decompressobj(-zlib.MAX_WBITS)
    return member
