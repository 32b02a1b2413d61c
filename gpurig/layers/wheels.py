"""Wheel layers, installed offline with PyPA's installer."""

import warnings
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

import installer
from installer.destinations import SchemeDictionaryDestination
from installer.exceptions import InstallerError
from installer.records import RecordEntry
from installer.sources import WheelFile
from installer.utils import Scheme

from gpurig.compat.tables import series
from gpurig.findings import Faulty
from gpurig.image.entries import Entry, read_staged, to_disk
from gpurig.layers.bytecode import compile_bytecode
from gpurig.layers.environment import PREFIX, Layout, site_packages
from gpurig.layers.wheel_fixes import fixed
from gpurig.lock.model import Wheel
from gpurig.store.store import Store


@dataclass
class _Destination(SchemeDictionaryDestination):
    def write_to_fs(
        self, scheme: Scheme, path: str, stream: BinaryIO, is_executable: bool
    ) -> RecordEntry:
        with fixed(path, stream, Path(str(self.destdir)).parent) as content:
            record = super().write_to_fs(scheme, to_disk(path), content, is_executable)
        return replace(record, path=path)


def wheel_entries(
    wheels: Sequence[Wheel],
    python: str,
    interpreter: Path,
    store: Store,
    work: Path,
    layout: Layout,
) -> Iterator[Entry]:
    staged = work / "root"
    staged.mkdir()
    for wheel in wheels:
        try:
            _install(wheel, python, store, staged, layout)
        except (InstallerError, zipfile.BadZipFile, ValueError, KeyError) as error:
            problem = f"{wheel.file} is not a valid wheel: {error}"
            raise Faulty.of("install-failed", problem, "Ask for another version.") from None
    library = site_packages(python)
    compile_bytecode(interpreter, staged / library.lstrip("/"), layout.moved(library))
    return read_staged(staged)


def _install(wheel: Wheel, python: str, store: Store, staged: Path, layout: Layout) -> None:
    destination = _Destination(
        {
            "purelib": site_packages(python),
            "platlib": site_packages(python),
            "headers": f"{PREFIX}/include/python{series(python)}/{wheel.name}",
            "scripts": f"{PREFIX}/bin",
            "data": PREFIX,
        },
        interpreter=f"{layout.prefix}/bin/python",
        script_kind="posix",
        destdir=str(staged),
        overwrite_existing=True,
    )
    with zipfile.ZipFile(store.path(wheel)) as archive, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # It warns of each .pyc that it rightly leaves out.
        archive.filename = wheel.file  # installer reads the project's name from it.
        installer.install(WheelFile(archive), destination, {"INSTALLER": b"gpurig\n"})
