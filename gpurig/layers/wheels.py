"""Wheel layers, installed offline with PyPA's installer."""

import base64
import io
import os
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import IO, BinaryIO, cast

import installer
from elftools.common.exceptions import ELFError
from installer import sources
from installer.destinations import SchemeDictionaryDestination
from installer.exceptions import InstallerError
from installer.records import Hash, RecordEntry
from installer.utils import Scheme
from isal import isal_zlib
from packaging.utils import canonicalize_name

from gpurig.findings import Faulty
from gpurig.frameworks import enabled_patches
from gpurig.image.entries import Entry, from_disk, read_staged, to_disk
from gpurig.layers.bytecode import compile_bytecode
from gpurig.layers.environment import PREFIX, Layout, site_packages
from gpurig.lock.wheel_contents import module_file
from gpurig.store.store import file_sha256
from gpurig.versions import series

# The edits to make, by a file's path within site-packages.
_Patches = Mapping[str, Sequence[Callable[[Path], None]]]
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


class WheelSource(sources.WheelFile):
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


@dataclass(kw_only=True)
class _Destination(SchemeDictionaryDestination):
    """A big file is staged empty, so that its bytes go straight from the wheel into the layer."""

    source: WheelSource
    unstaged: dict[str, BigFile]
    patches: _Patches

    def write_to_fs(
        self, scheme: Scheme, path: str, stream: BinaryIO, is_executable: bool
    ) -> RecordEntry:
        place = os.path.normpath(Path(self.scheme_dict[scheme], to_disk(path))).lstrip("/")
        big, self.source.big_file = self.source.big_file, None
        if big and scheme != "scripts" and path not in self.patches and not path.endswith(".py"):
            super().write_to_fs(scheme, to_disk(path), io.BytesIO(), is_executable)
            self.unstaged[from_disk(place)] = big
            return RecordEntry(path, big.listed_hash, big.member.file_size)
        self.unstaged.pop(from_disk(place), None)
        record = super().write_to_fs(scheme, to_disk(path), stream, is_executable)
        if path not in self.patches:
            return replace(record, path=path)
        staged = Path(str(self.destdir), place)
        for apply in self.patches[path]:
            apply(staged)
        digest = base64.urlsafe_b64encode(bytes.fromhex(file_sha256(staged))).rstrip(b"=")
        return RecordEntry(path, Hash("sha256", digest.decode()), staged.stat().st_size)


def wheel_entries(
    wheels: Sequence[WheelFile],
    python: str,
    interpreter: Path,
    work: Path,
    layout: Layout,
    features: Sequence[str] = (),
) -> list[Entry]:
    staged = work / "root"
    staged.mkdir(exist_ok=True)
    unstaged: dict[str, BigFile] = {}
    patches: dict[str, list[Callable[[Path], None]]] = {}
    for patch in enabled_patches(features):
        patches.setdefault(patch.path, []).append(patch.apply)
    for wheel in wheels:
        with damage_reported(wheel):
            _install(wheel, python, staged, layout, unstaged, patches)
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
    wheel: WheelFile,
    python: str,
    staged: Path,
    layout: Layout,
    unstaged: dict[str, BigFile],
    patches: _Patches,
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
        source = WheelSource(wheel, archive)
        destination = _Destination(
            places,
            interpreter=f"{layout.prefix}/bin/python",
            script_kind="posix",
            destdir=str(staged),
            overwrite_existing=True,
            source=source,
            unstaged=unstaged,
            patches=patches,
        )
        installer.install(source, destination, {"INSTALLER": b"gpurig\n"})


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
