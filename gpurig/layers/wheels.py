"""Wheel layers, installed offline with PyPA's installer."""

import base64
import io
import os
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

import installer
from installer.destinations import SchemeDictionaryDestination
from installer.records import Hash, RecordEntry
from installer.utils import Scheme
from packaging.utils import canonicalize_name

from gpurig.compat.tables import series
from gpurig.image.entries import Entry, from_disk, read_staged, to_disk
from gpurig.layers.bytecode import compile_bytecode
from gpurig.layers.environment import PREFIX, Layout, site_packages
from gpurig.layers.wheel_archives import BigFile, BigFiles, Source, WheelFile, damage_reported
from gpurig.layers.wheel_fixes import FIXES
from gpurig.store.store import file_sha256


@dataclass(kw_only=True)
class _Destination(SchemeDictionaryDestination):
    """A big file is staged empty, so that its bytes go straight from the wheel into the layer."""

    source: Source
    unstaged: dict[str, BigFile]

    def write_to_fs(
        self, scheme: Scheme, path: str, stream: BinaryIO, is_executable: bool
    ) -> RecordEntry:
        place = os.path.normpath(Path(self.scheme_dict[scheme], to_disk(path))).lstrip("/")
        big, self.source.big_file = self.source.big_file, None
        if big and scheme != "scripts" and path not in FIXES and not path.endswith(".py"):
            super().write_to_fs(scheme, to_disk(path), io.BytesIO(), is_executable)
            self.unstaged[from_disk(place)] = big
            return RecordEntry(path, big.listed_hash, big.member.file_size)
        self.unstaged.pop(from_disk(place), None)
        record = super().write_to_fs(scheme, to_disk(path), stream, is_executable)
        if path not in FIXES:
            return replace(record, path=path)
        staged = Path(str(self.destdir), place)
        FIXES[path](staged)
        digest = base64.urlsafe_b64encode(bytes.fromhex(file_sha256(staged))).rstrip(b"=")
        return RecordEntry(path, Hash("sha256", digest.decode()), staged.stat().st_size)


def wheel_entries(
    wheels: Sequence[WheelFile], python: str, interpreter: Path, work: Path, layout: Layout
) -> list[Entry]:
    staged = work / "root"
    staged.mkdir(exist_ok=True)
    unstaged: dict[str, BigFile] = {}
    for wheel in wheels:
        with damage_reported(wheel):
            _install(wheel, python, staged, layout, unstaged)
    entries = {it.path: it for it in compiled_entries(staged, python, interpreter)}
    read = BigFiles().open
    for path, big in unstaged.items():
        entries[path] = replace(entries[path], size=big.member.file_size, open=partial(read, big))
    return list(entries.values())


def compiled_entries(staged: Path, python: str, interpreter: Path) -> Iterator[Entry]:
    folder = staged / site_packages(python).lstrip("/")
    if folder.resolve() == folder:  # A step could have left a link to anywhere.
        compile_bytecode(interpreter, folder)
    return read_staged(staged)


def _install(
    wheel: WheelFile, python: str, staged: Path, layout: Layout, unstaged: dict[str, BigFile]
) -> None:
    project = canonicalize_name(wheel.name.partition("-")[0])
    places = {
        "purelib": site_packages(python),
        "platlib": site_packages(python),
        "headers": f"{PREFIX}/include/python{series(python)}/{project}",
        "scripts": f"{PREFIX}/bin",
        "data": PREFIX,
    }
    with zipfile.ZipFile(wheel.path) as archive, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # It warns of each .pyc that it rightly leaves out.
        source = Source(wheel, archive)
        destination = _Destination(
            places,
            interpreter=f"{layout.prefix}/bin/python",
            script_kind="posix",
            destdir=str(staged),
            overwrite_existing=True,
            source=source,
            unstaged=unstaged,
        )
        installer.install(source, destination, {"INSTALLER": b"gpurig\n"})
