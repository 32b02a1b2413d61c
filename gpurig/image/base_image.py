"""Reads the layers of a base image, which become the lowest layers of the image that is built."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from gpurig.image.archive_reader import locate_layer, open_image_archive
from gpurig.image.entries import Entry
from gpurig.image.oci import Layer
from gpurig.image.tar_reader import open_span
from gpurig.image.whiteouts import apply_layer


def stored_layer(archive: Path, name: str, sha256: str) -> Layer:
    """Return one layer of an archive that gpurig wrote. The layer is read in place."""
    with open_image_archive(archive, locate_layer) as contents:
        span = contents.layer(f"blobs/sha256/{sha256}")

    def open_layer() -> IO[bytes]:
        with archive.open("rb") as file:
            return open_span(file, span)

    return Layer(name, f"sha256:{sha256}", span.size, open_layer)


@contextmanager
def merged_entries(layers: Sequence[Layer]) -> Iterator[dict[str, Entry]]:
    """Yield the file system that results from stacking the layers, as entries by path."""
    files: dict[str, Entry] = {}
    with ExitStack() as opened:
        for layer in layers:
            files = apply_layer(files, opened.enter_context(layer.entries()))
        yield files


def text_of(entry: Entry | None) -> str:
    """Return an entry's content as text, or an empty string if there is no entry."""
    if entry is None:
        return ""
    with entry.open() as content:
        return content.read().decode(errors="surrogateescape")
