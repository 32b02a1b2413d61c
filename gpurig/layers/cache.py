"""Built layers, kept under a key made from everything that shapes them."""

import hashlib
import json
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


@cache
def _recipe() -> list[str]:
    """The code that makes layers, so that a change to it can never meet a stale one."""
    package = Path(__file__).parent.parent
    folders = [package / "layers", package / "sandbox"]
    sources = [path for folder in folders for path in sorted(folder.rglob("*.[ps][yh]"))]
    sources += [package / "image" / name for name in ("entries.py", "tars.py", "unpack.py")]
    return [*map(file_sha256, sources), version("installer"), version("py-rattler")]
