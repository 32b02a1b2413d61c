"""The cache folder, and writing files so that no reader sees half of one."""

import fcntl
import os
import shutil
import stat
import threading
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from gpurig.findings import ToolFailed

IN_USE = "in-use.lock"
_UUID = "[0-9a-f]" * 32
PARTIAL = f".gpurig-{_UUID}.partial"
_SCRATCH_LOCK = f"gpurig-{_UUID}.lock"

# This process's share in the lock of the cache that it uses, by that cache's folder.
_share: dict[Path, int] = {}
_sharing = threading.Lock()


def cache_root() -> Path:
    if chosen := os.environ.get("GPURIG_CACHE"):
        return Path(chosen).expanduser().resolve()
    return (Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gpurig").resolve()


def cache_folder(name: str) -> Path:
    """From now until this process ends, `clean` leaves the cache alone."""
    root = cache_root()
    with _sharing:
        if root not in _share:
            _give_up_share()
            _share[root] = _open_lock(root)
            fcntl.flock(_share[root], fcntl.LOCK_SH)
    (root / name).mkdir(parents=True, exist_ok=True)
    return root / name


@contextmanager
def exclusive_cache() -> Iterator[None]:
    _give_up_share()
    lock = _open_lock(cache_root())
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            problem = f"Another gpurig is using the cache at {cache_root()}."
            remedy = "Wait for it to end. `gpurig --dry clean` shows the cache's size meanwhile."
            raise ToolFailed.of("cache-busy", problem, remedy) from None
        yield
    finally:
        os.close(lock)


def _open_lock(root: Path) -> int:
    root.mkdir(parents=True, exist_ok=True)
    return os.open(root / IN_USE, os.O_RDWR | os.O_CREAT, 0o666)


def _give_up_share() -> None:
    while _share:
        os.close(_share.popitem()[1])


def mark_used(path: Path) -> None:
    """Tells `clean` that a file of the cache is still wanted."""
    with suppress(OSError):
        os.utime(path)


@contextmanager
def scratch() -> Iterator[Path]:
    """A private folder in the cache: /tmp is often too small, or held in memory."""
    parent = cache_folder("tmp")
    for lock in unlocked_files(parent.glob(_SCRATCH_LOCK)):
        # A dead build's child may still be writing there. Then a later sweep gets the rest.
        with suppress(OSError):
            remove(lock.with_suffix(""))
            lock.unlink()
    folder = parent / f"gpurig-{uuid.uuid4().hex}"
    with file_lock(folder.with_suffix(".lock")):
        try:
            folder.mkdir(mode=0o700)
            yield folder
        finally:
            remove(folder)


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Write a file that takes the place of `path` only once it is complete."""
    path = path.resolve()
    for leftover in unlocked_files(path.parent.glob(PARTIAL)):
        with suppress(OSError):
            leftover.unlink()
    partial = path.with_name(f".gpurig-{uuid.uuid4().hex}.partial")
    try:
        with file_lock(partial):
            with partial.open("wb") as file:
                yield file
            partial.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(partial)):
            error.filename = str(path)  # So that the message says which disk is full.
        raise


def remove(path: Path) -> None:
    """A file, or a tree even where a package has made its folders read-only. Follows no link."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:
        _make_writable(path)
        shutil.rmtree(path)


def _make_writable(folder: Path) -> None:
    folder.chmod(stat.S_IRWXU)
    for child in folder.iterdir():
        if child.is_dir() and not child.is_symlink():
            _make_writable(child)


@contextmanager
def file_lock(path: Path) -> Iterator[None]:
    """Wait for the file, making it if need be, and remove it afterwards."""
    while True:
        with path.open("ab") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if not _is_still_at(path, file):  # Its last holder removed it meanwhile.
                continue
            try:
                yield
            finally:
                path.unlink(missing_ok=True)
            return


def unlocked_files(paths: Iterable[Path]) -> Iterator[Path]:
    """Those that nobody holds. Each is held while the caller deals with it."""
    for path in paths:
        with suppress(OSError), path.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if _is_still_at(path, file):
                yield path


def _is_still_at(path: Path, file: BinaryIO) -> bool:
    try:
        return os.path.samestat(path.stat(), os.fstat(file.fileno()))
    except FileNotFoundError:
        return False
