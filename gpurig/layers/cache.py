"""The cache of built layers.

A layer's tar is stored under its digest. A small record, named after the layer's key, points to the
tar. The key is a hash of the layer's inputs and of the code that builds it.
"""

import hashlib
import json
import os
from collections.abc import Iterable
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import IO

from gpurig.findings import ToolFailed
from gpurig.image.entries import Entry
from gpurig.image.oci import Layer, json_bytes
from gpurig.image.tars import write_tar
from gpurig.store.cache import atomic_write, cache_folder, mark_used, scratch
from gpurig.store.store import file_sha256

_PACKAGE = Path(__file__).parents[1]
# The parts of gpurig that `layers` never imports. Editing these keeps the cached layers. Editing
# anything else, including a package that is added later, rebuilds them.
_ABOVE_LAYERS = (
    *("__init__.py", "api.py", "_legacy", "_shipped", "cli", "commands", "revive", "aws", "sbom"),
    *("bench", "host", "verify", "doctor", "audit", "target", "probe", "run", "export"),
)
# The libraries that install, unpack or edit a layer's files.
SHAPING_LIBRARIES = ("installer", "py-rattler", "python-debian", "pyelftools", "packaging")
# The tars that this process has written, or whose hash it has checked.
_proven: set[Path] = set()


def layer_key(*inputs: object) -> str:
    """Return the cache key for a layer with these inputs, which must be JSON values."""
    return hashlib.sha256(json_bytes([_code_fingerprint(), *inputs])).hexdigest()


def cached_layer(name: str, key: str) -> Layer | None:
    """Return the layer that is cached under `key`, or None if it is absent or damaged."""
    try:
        record = json.loads(_record_path(key).read_bytes())
        path = _tar_path(record["digest"])
        status = path.stat()
        # The tar is hashed again only if its size or time differs from the record's.
        untouched = [status.st_size, status.st_mtime_ns] == record["stamp"]
        if not untouched and not _is_intact(path):
            return None
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None
    mark_used(_record_path(key))
    return (
        _layer(name, record["digest"]) if untouched else _write_record(name, key, record["digest"])
    )


def save_layer(name: str, key: str, entries: Iterable[Entry]) -> Layer:
    """Write `entries` into the cache as a tar, and return it as a layer."""
    with scratch() as folder:
        digest = write_tar(entries, folder / "layer.tar")
        (folder / "layer.tar").replace(_tar_path(digest))
    _proven.add(_tar_path(digest))
    return _write_record(name, key, digest)


def _write_record(name: str, key: str, digest: str) -> Layer:
    """Record that `key` gives the tar with this digest, along with the tar's size and time."""
    status = _tar_path(digest).stat()
    with atomic_write(_record_path(key)) as file:
        file.write(json_bytes({"digest": digest, "stamp": [status.st_size, status.st_mtime_ns]}))
    return _layer(name, digest)


def _layer(name: str, digest: str) -> Layer:
    path = _tar_path(digest)
    return Layer(name, digest, path.stat().st_size, partial(_open_checked, name, path))


def _open_checked(name: str, path: Path) -> IO[bytes]:
    """Open a cached tar, after checking its hash once in this process.

    A disk can damage a file without changing its size or time. Checking here means that a tar which
    is never read is never hashed.
    """
    if path not in _proven and not _is_intact(path):
        path.unlink(missing_ok=True)
        problem = f"The cached layer {name} was corrupt, and has been removed."
        remedy = "Run the command again, which rebuilds it. If this recurs, check the cache's disk."
        raise ToolFailed.of("cache-corrupt", problem, remedy)
    return path.open("rb")


def _is_intact(path: Path) -> bool:
    if intact := file_sha256(path) == path.stem:
        _proven.add(path)
    return intact


def _record_path(key: str) -> Path:
    return cache_folder("layers") / f"{key}.json"


def _tar_path(digest: str) -> Path:
    return cache_folder("layers") / f"{digest.removeprefix('sha256:')}.tar"


def shaping_files() -> list[Path]:
    """Return those of gpurig's code and data files that can affect the contents of a layer."""
    files = []
    for folder, children, names in os.walk(_PACKAGE):
        skipped = {"__pycache__", *(_ABOVE_LAYERS if Path(folder) == _PACKAGE else ())}
        children[:] = [name for name in children if name not in skipped]
        files += [Path(folder, name) for name in names if name not in skipped]
    return sorted(files)


@cache
def _code_fingerprint() -> list[str]:
    """Identify the code that builds layers, so that changed code never reuses a stale layer."""
    return [*map(file_sha256, shaping_files()), *map(version, SHAPING_LIBRARIES)]
