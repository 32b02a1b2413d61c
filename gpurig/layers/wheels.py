"""Wheel layers, installed offline with PyPA's installer."""

import warnings
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

import installer
from installer import sources
from installer.destinations import SchemeDictionaryDestination
from installer.exceptions import InstallerError
from installer.records import RecordEntry
from installer.utils import Scheme
from packaging.utils import canonicalize_name

from gpurig.compat.tables import series
from gpurig.findings import Faulty
from gpurig.image.entries import Entry, read_staged, to_disk
from gpurig.layers.bytecode import compile_bytecode
from gpurig.layers.environment import PREFIX, Layout, site_packages
from gpurig.layers.wheel_fixes import fixed
from gpurig.lock.wheel_contents import module_file


@dataclass
class _Destination(SchemeDictionaryDestination):
    def write_to_fs(
        self, scheme: Scheme, path: str, stream: BinaryIO, is_executable: bool
    ) -> RecordEntry:
        with fixed(path, stream, Path(str(self.destdir)).parent) as content:
            record = super().write_to_fs(scheme, to_disk(path), content, is_executable)
        return replace(record, path=path)


@dataclass(frozen=True)
class WheelFile:
    name: str
    path: Path
    left_out: frozenset[str] = frozenset()  # As `module_file` names them.


class _Source(sources.WheelFile):
    left_out: frozenset[str]

    def get_contents(self) -> Iterator[sources.WheelContentElement]:
        return (it for it in super().get_contents() if module_file(it[0][0]) not in self.left_out)


def wheel_entries(
    wheels: Sequence[WheelFile], python: str, interpreter: Path, work: Path, layout: Layout
) -> Iterator[Entry]:
    staged = work / "root"
    staged.mkdir(exist_ok=True)
    for wheel in wheels:
        try:
            _install(wheel, python, staged, layout)
        except (InstallerError, zipfile.BadZipFile, ValueError, KeyError) as error:
            problem = f"{wheel.name} is not a valid wheel: {error}"
            raise Faulty.of("install-failed", problem, "Ask for another version.") from None
    return compiled_entries(staged, python, interpreter, layout)


def compiled_entries(
    staged: Path, python: str, interpreter: Path, layout: Layout
) -> Iterator[Entry]:
    library = site_packages(python)
    folder = staged / library.lstrip("/")
    if folder.resolve() == folder:  # A step could have left a link to anywhere.
        compile_bytecode(interpreter, folder, layout.moved(library))
    return read_staged(staged)


def _install(wheel: WheelFile, python: str, staged: Path, layout: Layout) -> None:
    project = canonicalize_name(wheel.name.partition("-")[0])
    destination = _Destination(
        {
            "purelib": site_packages(python),
            "platlib": site_packages(python),
            "headers": f"{PREFIX}/include/python{series(python)}/{project}",
            "scripts": f"{PREFIX}/bin",
            "data": PREFIX,
        },
        interpreter=f"{layout.prefix}/bin/python",
        script_kind="posix",
        destdir=str(staged),
        overwrite_existing=True,
    )
    with zipfile.ZipFile(wheel.path) as archive, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # It warns of each .pyc that it rightly leaves out.
        archive.filename = wheel.name  # installer reads the project's name from it.
        source = _Source(archive)
        source.left_out = wheel.left_out
        installer.install(source, destination, {"INSTALLER": b"gpurig\n"})
