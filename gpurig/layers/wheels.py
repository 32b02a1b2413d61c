"""Makes wheel layers, by installing wheels offline with PyPA's `installer`.

Wheels are installed into a staging folder. Big files are the exception: they are staged empty, and
their bytes go straight from the wheel into the layer's tar, which saves a copy on disk.
"""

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
# isal's type stubs wrongly declare this exception class as an instance.
_BAD_STREAM = cast(type[Exception], isal_zlib.error)
_DAMAGE_ERRORS = (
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
    """A wheel to install. `name` is its file name, which `path` in the store does not show."""

    name: str
    path: Path
    # The files not to install, named as `module_file` names them.
    left_out: frozenset[str] = frozenset()


@dataclass(frozen=True)
class BigFile:
    """A member of a wheel that is read only when the layer's tar is written."""

    wheel: WheelFile
    member: zipfile.ZipInfo
    # The hash in the wheel's RECORD. Like pip, gpurig does not check it.
    listed_hash: Hash


def wheel_entries(
    wheels: Sequence[WheelFile],
    python: str,
    interpreter: Path,
    work: Path,
    layout: Layout,
    features: Sequence[str] = (),
) -> list[Entry]:
    """Install `wheels` under `work`, and return the entries of their layer.

    `python` is the version and `interpreter` the program that compiles the bytecode. The lock's
    `features` choose the patches.
    """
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
    """Compile the bytecode of the staged site-packages, and return all the staged entries."""
    folder = staged / site_packages(python).lstrip("/")
    # Do not follow a symbolic link that a step left, since it could point anywhere.
    if folder.resolve() == folder:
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
        # installer warns of each .pyc file that it skips, and skipping them is right.
        warnings.simplefilter("ignore")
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


class WheelSource(sources.WheelFile):
    """Gives `installer` a wheel's files, except those that are left out."""

    def __init__(self, wheel: WheelFile, archive: zipfile.ZipFile) -> None:
        archive.filename = wheel.name  # installer reads the project's name from it.
        super().__init__(archive)
        self._wheel, self._archive = wheel, archive
        # The file that `get_contents` last yielded, if it is a big one. `_Destination` reads this.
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
            yield record, cast(BinaryIO, _with_fast_inflate(content)), is_executable


@dataclass(kw_only=True)
class _Destination(SchemeDictionaryDestination):
    """Writes a wheel's files into the staging folder, and applies the patches.

    A big file is staged empty and noted in `unstaged`, unless its bytes are needed on disk: to
    rewrite a script, to patch it or to compile it.
    """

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


class BigFiles:
    """Opens big files inside their wheels.

    Only the latest wheel stays open. That suffices because a layer is written in the order of its
    paths, which keeps a wheel's files together.
    """

    def __init__(self) -> None:
        self._archive = lru_cache(maxsize=1)(zipfile.ZipFile)

    def open(self, file: BigFile) -> IO[bytes]:
        content = _with_fast_inflate(self._archive(file.wheel.path).open(file.member))
        return cast(IO[bytes], _MemberReader(file.wheel, content))


class _MemberReader(io.BufferedIOBase):
    """A wheel's member, whose read errors are reported as damage to that wheel."""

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
    """Turn the errors that a damaged wheel causes into a finding that names the wheel."""
    try:
        yield
    except _DAMAGE_ERRORS as error:
        problem = f"{wheel.name} is not a valid wheel: {error}"
        raise Faulty.of("install-failed", problem, "Ask for another version.") from None


def _with_fast_inflate(member: IO[bytes]) -> IO[bytes]:
    """Make a zip member inflate with ISA-L, which is far faster than zlib.

    zipfile has no setting for this, so its private decompressor is replaced.
    """
    if vars(member).get("_compress_type") == zipfile.ZIP_DEFLATED:
        vars(member)["_decompressor"] = isal_zlib.decompressobj(-zlib.MAX_WBITS)
    return member
