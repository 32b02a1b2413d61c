"""Records which image each build produced, so that an unchanged build only has to tag it again.

A record's name is a hash of the spec, the lock, the local files and gpurig's own files. This
module must stay cheap to import: it is all that a build loads when nothing has changed.
"""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TypedDict

from gpurig.findings import Finding, GpurigError
from gpurig.image.engine import Engine
from gpurig.spec.local_paths import local_stamp
from gpurig.spec.project import Project
from gpurig.store.cache import atomic_write, cache_folder, mark_used

# The libraries that install packages, so that upgrading one could change an image.
_INSTALLER_LIBRARIES = ("installer", "rattler")


class BuiltLayer(TypedDict):
    name: str
    digest: str
    size: int


@dataclass(frozen=True)
class BuildRecord:
    id: str
    layers: list[BuiltLayer]
    findings: list[Finding]  # The lock's warnings, which every build repeats.


def retag_recorded(project: Project, tag: str) -> BuildRecord | None:
    """Give `tag` to the image that an identical build left in Docker, and return its record.

    Return None if there is no such image or anything goes wrong. The real build that follows
    reports any lasting failure.
    """
    with suppress(GpurigError, OSError, ValueError, LookupError, TypeError):
        with project.lock_path.open("rb") as lock:
            lock_sha256 = hashlib.file_digest(lock, "sha256").hexdigest()
        path = _record_path(project, lock_sha256, local_stamp(project))
        saved = json.loads(path.read_bytes())
        layers = [
            BuiltLayer(name=it["name"], digest=it["digest"], size=int(it["size"]))
            for it in saved["layers"]
        ]
        record = BuildRecord(saved["id"], layers, [Finding(**it) for it in saved["findings"]])
        engine = Engine()
        engine.tag(saved["in_engine"], tag)
        engine.sweep()
        for used in (path, *(cache_folder("layers") / f"{key}.json" for key in saved["keys"])):
            mark_used(used)
        return record
    return None


def save_record(
    project: Project,
    lock: bytes,
    layer_keys: Sequence[str],
    record: BuildRecord,
    tag: str,
    engine: Engine,
    stamp: str | None = None,
) -> None:
    """Record that this project and lock file produced the image that Docker has as `tag`.

    `layer_keys` are the cache keys of the image's layers. Reusing the record marks those layers as
    used, so that `clean` keeps them. `stamp` is that of the local files before they were read.
    """
    engine_id = engine.id_of(tag, [layer["digest"] for layer in record.layers])
    if not engine_id or not stamp:
        return
    saved = {
        "id": record.id,
        "in_engine": engine_id,
        "layers": record.layers,
        "keys": layer_keys,
        "findings": list(map(asdict, record.findings)),
    }
    with atomic_write(_record_path(project, hashlib.sha256(lock).hexdigest(), stamp)) as file:
        file.write(json.dumps(saved).encode())


def _record_path(project: Project, lock_sha256: str, stamp: str | None) -> Path:
    dotfiles = [(it.path, it.sha256, it.executable) for it in project.dotfiles]
    lists = str((project.effective_spec, project.requirements.lines, project.requirements.indexes))
    inputs = [project.spec.sha256, dotfiles, lists, lock_sha256, stamp, sorted(_code_stamps())]
    return cache_folder("builds") / hashlib.sha256(json.dumps(inputs).encode()).hexdigest()


def _code_stamps() -> Iterator[tuple[str, int, int]]:
    """Yield the path, size and change time of gpurig's files and of the installer libraries."""
    paths = [str(found.origin) for found in map(find_spec, _INSTALLER_LIBRARIES) if found]
    for folder, children, names in os.walk(Path(__file__).parents[1]):
        children[:] = [name for name in children if name not in ("__pycache__", "_shipped")]
        paths += (os.path.join(folder, name) for name in names)
    for path in paths:
        status = os.stat(path)
        yield path, status.st_size, status.st_ctime_ns
