"""Keeps downloaded files by their sha256, and checks each against it before use."""

import hashlib
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import IO, Protocol, TypeVar

from gpurig.credentials import redact
from gpurig.findings import ToolFailed
from gpurig.progress import Progress
from gpurig.store.cache import cache_folder, file_lock, mark_used, scratch
from gpurig.store.http import FetchError, fetch

PARALLEL_DOWNLOADS = 6
_LARGEST_UNPINNED_BYTES = 20 * 10**9


class Pinned(Protocol):
    """A file as a lock pins it."""

    @property
    def file(self) -> str: ...
    @property
    def size(self) -> int | None: ...
    @property
    def sha256(self) -> str: ...


PinnedT = TypeVar("PinnedT", bound=Pinned)
# The addresses to try for each sha256, best first.
Addresses = Mapping[str, Sequence[str]]


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Store:
    def __init__(self, progress: Progress, offline: bool = False) -> None:
        self.progress = progress
        self.offline = offline
        self._folder = cache_folder("store")
        # Files on this machine to copy rather than download, by sha256.
        self.local_files: dict[str, Path] = {}

    def path(self, pinned: Pinned) -> Path:
        return self._folder / pinned.sha256

    def lacking(self, wanted: Iterable[PinnedT]) -> list[PinnedT]:
        """Return the wanted files that are absent or corrupt, each once."""
        distinct = {pinned.sha256: pinned for pinned in wanted}.values()
        return [pinned for pinned in distinct if not self._holds(pinned.sha256)]

    def add(self, pinned: Pinned, content: IO[bytes]) -> bool:
        """Store the content if it has the pinned hash, and return whether it did."""
        digest = hashlib.sha256()
        with scratch() as folder:
            with (folder / "file").open("wb") as copy:
                while copy.tell() <= _limit(pinned) and (chunk := content.read(1024 * 1024)):
                    digest.update(chunk)
                    copy.write(chunk)
            if matches := digest.hexdigest() == pinned.sha256:
                (folder / "file").replace(self.path(pinned))
        return matches

    def ensure(
        self,
        wanted: Iterable[PinnedT],
        locate: Callable[[list[PinnedT]], Addresses],
        on_arrival: Callable[[str], None] = lambda sha256: None,
        stop: threading.Event | None = None,
    ) -> None:
        """Download each wanted file that is absent or corrupt.

        `locate` is asked for the addresses of those files only. `on_arrival` is called with the
        hash of each wanted file once it is in the store.
        """
        wanted = list(wanted)
        missing = self.lacking(wanted)
        for pinned in [it for it in missing if it.sha256 in self.local_files]:
            self._download(pinned, [self.local_files[pinned.sha256].as_uri()], threading.Event())
            missing.remove(pinned)
        if missing and self.offline:
            problem = f"The cache lacks {len(missing)} of the lock's files, like {missing[0].file}."
            remedy = "Run it once without --offline, or build from a bundle (docs/clusters.md)."
            raise ToolFailed.of("offline", problem, remedy)
        for sha256 in {it.sha256 for it in wanted} - {it.sha256 for it in missing}:
            on_arrival(sha256)
        if not missing:
            return
        addresses = locate(missing)
        megabytes = sum(pinned.size or 0 for pinned in missing) / 1e6
        over = "over " * any(pinned.size is None for pinned in missing)
        self.progress.say(f"Downloading {len(missing)} file(s), {over}{megabytes:,.0f} MB")
        cancelled = stop or threading.Event()

        def download(pinned: Pinned) -> None:
            self._download(pinned, addresses[pinned.sha256], cancelled)
            on_arrival(pinned.sha256)

        # Unlike an executor, this pool does not make Ctrl-C wait for a server that has stalled.
        with ThreadPool(PARALLEL_DOWNLOADS) as pool:
            try:
                list(pool.imap_unordered(download, sorted(missing, key=lambda it: -_limit(it))))
            finally:
                cancelled.set()

    def adopt(self, name: str, url: str, expected: str | None) -> tuple[str, int]:
        """Download and store a file whose hash or size is not known, and return both."""
        if expected and self._holds(expected):
            return expected, (self._folder / expected).stat().st_size
        self.progress.say(f"Downloading {name} to measure it")
        with scratch() as folder, self.progress.transfer(name, None) as report:
            try:
                fetch(url, folder / "file", _LARGEST_UNPINNED_BYTES, report)
            except FetchError as error:
                raise download_failed(name, [f"{url}: {error}"]) from None
            sha256 = file_sha256(folder / "file")
            if expected not in (None, sha256):
                raise download_failed(name, [f"{url}: its sha256 is {sha256}, not {expected}"])
            return sha256, (folder / "file").replace(self._folder / sha256).stat().st_size

    def _holds(self, sha256: str) -> bool:
        path = self._folder / sha256
        if not path.is_file() or file_sha256(path) != sha256:
            return False
        mark_used(path)
        return True

    def _download(self, pinned: Pinned, urls: Sequence[str], cancelled: threading.Event) -> None:
        downloads = cache_folder("downloads")
        with file_lock(downloads / f"{pinned.sha256}.lock"):
            if self._holds(pinned.sha256):  # Another build fetched it meanwhile.
                return
            partial = downloads / pinned.sha256
            failures = []
            for url in urls:
                try:
                    self._fetch_checked(pinned, url, partial, cancelled)
                except FetchError as error:
                    failures.append(f"{url}: {error}")
                else:
                    partial.replace(self.path(pinned))
                    return
            if partial.exists() and not partial.stat().st_size:  # Nothing to resume from.
                partial.unlink()
            raise download_failed(pinned.file, failures)

    def _fetch_checked(
        self, pinned: Pinned, url: str, partial: Path, cancelled: threading.Event
    ) -> None:
        with self.progress.transfer(Path(pinned.file).name, pinned.size) as report:
            # The second round starts from nothing, in case the resumed part was at fault.
            for _ in range(2):
                fetch(url, partial, _limit(pinned), report, cancelled)
                found = file_sha256(partial)
                if found == pinned.sha256:
                    return
                partial.unlink()
        raise FetchError(f"its sha256 is {found}, not {pinned.sha256}")


def _limit(pinned: Pinned) -> int:
    return _LARGEST_UNPINNED_BYTES if pinned.size is None else pinned.size


def download_failed(name: str, failures: Sequence[str]) -> ToolFailed:
    """Return the error for a file that no address gave, listing each failure."""
    return ToolFailed.of(
        "download-failed",
        redact("\n  ".join([f"Could not download {name}.", *failures])),
        "Check the network and the proxy settings, or choose another mirror (docs/clusters.md). "
        "If the file has been withdrawn, `gpurig lock --upgrade` pins a current one.",
    )
