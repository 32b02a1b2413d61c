"""Someone else's image, as the lowest layers of ours."""

import io
import posixpath
import tarfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, cast

from gpurig.image.entries import Entry
from gpurig.image.oci import Layer
from gpurig.image.tars import WHITEOUT

_OPAQUE = ".wh..wh..opq"


def stored_layer(archive: Path, name: str, sha256: str) -> Layer:
    """One layer of an archive that gpurig wrote, read in place."""
    with tarfile.open(archive, "r:") as tar:
        member = tar.getmember(f"blobs/sha256/{sha256}")

    def open_layer() -> IO[bytes]:
        return cast(IO[bytes], io.BufferedReader(_Span(archive, member.offset_data, member.size)))

    return Layer(name, f"sha256:{sha256}", member.size, open_layer)


class _Span(io.RawIOBase):
    """A part of a file. Unlike a tar's member, it stays open by itself."""

    def __init__(self, path: Path, start: int, size: int) -> None:
        self._file, self._start, self._size, self._at = path.open("rb", buffering=0), start, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def readinto(self, buffer: Any) -> int:
        self._file.seek(self._start + self._at)
        count = self._file.readinto(memoryview(buffer)[: max(0, self._size - self._at)]) or 0
        self._at += count
        return count

    def close(self) -> None:
        self._file.close()
        super().close()


@contextmanager
def merged_entries(layers: Sequence[Layer]) -> Iterator[dict[str, Entry]]:
    """The file system that the layers give, by path."""
    files: dict[str, Entry] = {}
    with ExitStack() as opened:
        for layer in layers:
            entries = opened.enter_context(layer.entries())
            hidden = set(map(_hidden_by, entries))
            files = {path: it for path, it in files.items() if not _is_within(path, hidden)}
            files |= {it.path: it for it in entries if f"/{WHITEOUT}" not in f"/{it.path}"}
        yield files


def _hidden_by(entry: Entry) -> str | None:
    """A path, or with a closing slash only what lies below it."""
    folder, name = posixpath.split(entry.path)
    if name == _OPAQUE:
        return f"{folder}/"
    if name.startswith(WHITEOUT):
        return posixpath.join(folder, name.removeprefix(WHITEOUT))
    return None if entry.kind == "dir" else entry.path


def _is_within(path: str, hidden: set[str | None]) -> bool:
    while path:
        if path in hidden or f"{posixpath.dirname(path)}/" in hidden:
            return True
        path = posixpath.dirname(path)
    return False


def text_of(entry: Entry | None) -> str:
    if entry is None:
        return ""
    with entry.open() as content:
        return content.read().decode(errors="surrogateescape")
