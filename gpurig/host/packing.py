"""Compresses layers for hosts into the cache, and lists each layer's files."""

import hashlib
import json
import os
import shutil
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import zstandard

from gpurig.image.oci import Layer, json_bytes
from gpurig.progress import Progress
from gpurig.store.cache import atomic_write, cache_folder, scratch
from gpurig.store.store import file_sha256

_CHUNK_BYTES = 1024 * 1024


@dataclass(frozen=True)
class Packed:
    """A compressed layer in the cache."""

    sha256: str
    # The compressed file's size and modification time. While they match, it is not hashed again.
    stamp: list[int]
    # By path: kind, mode, size, the sha256 or a link's target, and a hard link's first name.
    files: dict[str, list[Any]]

    @property
    def file(self) -> str:
        return f"{self.sha256}.tar.zst"


def packed_folder() -> Path:
    return cache_folder("packed")


def packed_layer(layer: Layer, progress: Progress) -> Packed:
    """Returns the layer's compressed form, and compresses it only if the cache lacks that."""
    record = packed_folder() / f"{layer.digest.removeprefix('sha256:')}.json"
    with suppress(OSError, ValueError, TypeError):
        known = Packed(**json.loads(record.read_bytes()))
        path = packed_folder() / known.file
        if _stamp(path) == known.stamp or file_sha256(path) == known.sha256:
            return known
    progress.say(f"Compressing layer {layer.name}")
    compressor = zstandard.ZstdCompressor(threads=min(len(os.sched_getaffinity(0)), 8))
    with scratch() as work:
        with layer.open() as source, (work / "packed").open("wb") as output:
            compressor.copy_stream(source, output, layer.size, _CHUNK_BYTES, _CHUNK_BYTES)
        packed = Packed(file_sha256(work / "packed"), _stamp(work / "packed"), _listing(layer))
        (work / "packed").replace(packed_folder() / packed.file)
    with atomic_write(record) as file:
        file.write(json_bytes(asdict(packed)))
    return packed


def store_file(content: bytes, suffix: str) -> str:
    """Writes a small file beside the layers, named by its hash, and returns the name."""
    name = hashlib.sha256(content).hexdigest() + suffix
    with atomic_write(packed_folder() / name) as file:
        file.write(content)
    return name


def copy_files(names: list[str], folder: Path) -> None:
    """Copies the named files from the cache into a folder."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        with (packed_folder() / name).open("rb") as source, atomic_write(folder / name) as copy:
            shutil.copyfileobj(source, copy, _CHUNK_BYTES)


def _stamp(path: Path) -> list[int]:
    return [path.stat().st_size, path.stat().st_mtime_ns]


def _listing(layer: Layer) -> dict[str, list[Any]]:
    first_names: dict[object, str] = {}
    listing = {}
    with layer.entries() as entries:
        for entry in entries:
            content = entry.sha256() if entry.kind == "file" else entry.target
            first = first_names.setdefault(entry.inode or entry.path, entry.path)
            linked_to = first if first != entry.path else ""
            listing[entry.path] = [entry.kind, entry.mode, entry.size, content, linked_to]
    return listing
