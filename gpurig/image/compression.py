"""Compresses layers for an archive or a registry."""

import hashlib
import os
import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from isal import igzip

from gpurig.image.oci import Layer
from gpurig.store.cache import errors_naming

_CHUNK_BYTES = 1 << 20


@dataclass(frozen=True)
class Blob:
    """A layer as a file in gzip, the one compression that every engine and registry accepts."""

    path: Path
    digest: str
    size: int


def compress(layers: Sequence[Layer], folder: Path) -> dict[str, Blob]:
    """Compress each layer into `folder`, and return the blobs by the layers' own digests."""
    distinct = {layer.digest: layer for layer in layers}
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        blobs = pool.map(partial(compress_layer, folder=folder), distinct.values())
        return dict(zip(distinct, blobs, strict=True))


def compress_layer(layer: Layer, folder: Path) -> Blob:
    """The header has no name and no time, so that one layer always gives one blob."""
    path = folder / f"{layer.digest.removeprefix('sha256:')}.gz"
    with errors_naming(path), layer.open() as content, path.open("w+b") as file:
        with igzip.IGzipFile("", "wb", 1, file, mtime=0) as packed:
            shutil.copyfileobj(content, packed, _CHUNK_BYTES)
        size = file.tell()
        file.seek(0)
        return Blob(path, f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}", size)
