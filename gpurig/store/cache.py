"""The cache folder, its locks, scratch folders, and atomic writing of files."""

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
from gpurig.paths import user_path

IN_USE = "in-use.lock"
# The ending of an empty file that marks a file of the store as a copy of the user's own files.
MADE_HERE = ".local"
_UUID = "[0-9a-f]" * 32
PARTIAL = f".gpurig-{_UUID}.partial"
_SCRATCH_LOCK = f"gpurig-{_UUID}.lock"

# The descriptor by which this process holds a shared lock on the cache, by the cache's folder.
_share: dict[Path, int] = {}
_sharing = threading.Lock()


def cache_root() -> Path:
    """Return the cache's folder: GPURIG_CACHE, or else gpurig in the user's cache folder."""
    if chosen := os.environ.get("GPURIG_CACHE"):
        return user_path(chosen).resolve()
    return (Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gpurig").resolve()


def cache_folder(name: str) -> Path:
    """Create and return a folder of the cache.

    This takes a shared lock, which keeps `clean` out of the cache until this process ends.
    """
    root = cache_root()
    with _sharing:
        if root not in _share:
            _release_shared_lock()
            _share[root] = _open_lock(root)
            fcntl.flock(_share[root], fcntl.LOCK_SH)
    (root / name).mkdir(parents=True, exist_ok=True)
    return root / name


@contextmanager
def exclusive_cache() -> Iterator[None]:
    """Lock the cache against every other gpurig, or fail if one is using it."""
    _release_shared_lock()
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


def _release_shared_lock() -> None:
    while _share:
        os.close(_share.popitem()[1])


def mark_used(path: Path) -> None:
    """Update the time of a cached file, from which `clean` tells that it is still in use."""
    with suppress(OSError):
        os.utime(path)


@contextmanager
def scratch() -> Iterator[Path]:
    """Give a temporary folder in the cache, since /tmp is often too small or held in memory."""
    parent = cache_folder("tmp")
    for lock in unlocked_files(parent.glob(_SCRATCH_LOCK)):
        # A child of a killed build may still write there. A later call removes what is left.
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
    with errors_naming(path, partial), file_lock(partial):
        with partial.open("wb") as file:
            yield file
        partial.replace(path)


@contextmanager
def errors_naming(path: Path, stand_in: Path | None = None) -> Iterator[None]:
    """Put `path` into a failed write's error, so that the message says which disk is full."""
    try:
        yield
    except OSError as error:
        if error.errno and error.filename in (None, str(stand_in)):
            error.filename = str(path)
        raise


def remove(path: Path) -> None:
    """Remove a file or a tree, even one with read-only folders. Links are not followed."""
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
    """Hold an exclusive lock on a file, which is created if need be and removed afterwards."""
    while True:
        with path.open("ab") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if not _is_still_at(path, file):  # The previous holder removed the file.
                continue
            try:
                yield
            finally:
                path.unlink(missing_ok=True)
            return


def unlocked_files(paths: Iterable[Path]) -> Iterator[Path]:
    """Yield each file that no process has locked, holding its lock while the caller uses it."""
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
