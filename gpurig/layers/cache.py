"""Built layers, kept under a key made from everything that shapes them."""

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
# What `layers` never imports. Editing these keeps the cached layers, and editing anything else,
# including a package that is added later, rebuilds them.
_ABOVE_LAYERS = (
    *("__init__.py", "api.py", "_legacy", "_shipped", "cli", "commands", "revive", "aws", "sbom"),
    *("bench", "host", "verify", "doctor", "audit", "target", "probe"),
)
# The libraries that install, unpack or edit a layer's files.
SHAPING_LIBRARIES = ("installer", "py-rattler", "python-debian", "pyelftools", "packaging")
# The tars that this process has written or checked.
_proven: set[Path] = set()


def layer_key(*inputs: object) -> str:
    return hashlib.sha256(json_bytes([_recipe(), *inputs])).hexdigest()


def cached_layer(name: str, key: str) -> Layer | None:
    try:
        record = json.loads(_record_path(key).read_bytes())
        path = _tar_path(record["digest"])
        status = path.stat()
        # A tar that has been touched since it was written has to prove itself.
        untouched = [status.st_size, status.st_mtime_ns] == record["stamp"]
        if not untouched and not _is_intact(path):
            return None
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None
    mark_used(_record_path(key))
    return _layer(name, record["digest"]) if untouched else _record(name, key, record["digest"])


def save_layer(name: str, key: str, entries: Iterable[Entry]) -> Layer:
    with scratch() as folder:
        digest = write_tar(entries, folder / "layer.tar")
        (folder / "layer.tar").replace(_tar_path(digest))
    _proven.add(_tar_path(digest))
    return _record(name, key, digest)


def _record(name: str, key: str, digest: str) -> Layer:
    status = _tar_path(digest).stat()
    with atomic_write(_record_path(key)) as file:
        file.write(json_bytes({"digest": digest, "stamp": [status.st_size, status.st_mtime_ns]}))
    return _layer(name, digest)


def _layer(name: str, digest: str) -> Layer:
    path = _tar_path(digest)
    return Layer(name, digest, path.stat().st_size, partial(_open_proven, name, path))


def _open_proven(name: str, path: Path) -> IO[bytes]:
    """A disk can damage a tar and leave its stamp. Only a tar that gets read pays for the check."""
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
    """gpurig's own code and data that can shape a layer: all but what only uses finished layers."""
    files = []
    for folder, children, names in os.walk(_PACKAGE):
        skipped = {"__pycache__", *(_ABOVE_LAYERS if Path(folder) == _PACKAGE else ())}
        children[:] = [name for name in children if name not in skipped]
        files += [Path(folder, name) for name in names if name not in skipped]
    return sorted(files)


@cache
def _recipe() -> list[str]:
    """Identifies all that makes layers, so that changed code never reuses a stale layer."""
    return [*map(file_sha256, shaping_files()), *map(version, SHAPING_LIBRARIES)]
