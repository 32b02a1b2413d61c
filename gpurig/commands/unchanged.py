"""Answers a build whose image Docker already has, without importing what solves and builds."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path

from gpurig.commands.build_request import BuildOptions, Built, BuiltLayer
from gpurig.findings import Finding, GpurigError
from gpurig.image.engine import Engine
from gpurig.image.oci import full_tag
from gpurig.spec.project import Project, default_tag
from gpurig.store.cache import atomic_write, cache_folder, mark_used

_SHAPING_LIBRARIES = ("installer", "rattler")


def retag_if_unchanged(project: Project, options: BuildOptions) -> Built | None:
    """None leaves the job to a real build, which also reports whatever went wrong here."""
    wants_more = options.verify or options.output or options.junit or options.sandbox
    if wants_more or options.lock or _reads_more_files(project):
        return None
    with suppress(GpurigError, OSError, ValueError, LookupError, TypeError):
        tag = full_tag(options.tag or default_tag(project.spec_path))
        with project.lock_path.open("rb") as lock:
            path = _record_path(project, hashlib.file_digest(lock, "sha256").hexdigest())
        record = json.loads(path.read_bytes())
        layers = [
            BuiltLayer(name=it["name"], digest=it["digest"], size=int(it["size"]))
            for it in record["layers"]
        ]
        built = Built(tag, record["id"], layers, [Finding(**it) for it in record["findings"]])
        engine = Engine()
        engine.tag(record["in_engine"], tag)
        engine.sweep()
        for used in (path, *(cache_folder("layers") / f"{key}.json" for key in record["keys"])):
            mark_used(used)
        return built
    return None


def remember(project: Project, lock: bytes, keys: list[str], built: Built, engine: Engine) -> None:
    """`keys` are those of its cached layers, which `clean` should go on seeing as used."""
    in_engine = engine.id_of(built.tag, [layer["digest"] for layer in built.layers])
    if not in_engine or _reads_more_files(project):
        return
    record = {
        "id": built.id,
        "in_engine": in_engine,
        "layers": built.layers,
        "keys": keys,
        "findings": list(map(asdict, built.findings)),
    }
    with atomic_write(_record_path(project, hashlib.sha256(lock).hexdigest())) as file:
        file.write(json.dumps(record).encode())


def _reads_more_files(project: Project) -> bool:
    """Only hashing those can show that its lock is current."""
    spec = project.spec
    return bool(spec.files or spec.steps or spec.requirements or project.requirements.lines)


def _record_path(project: Project, lock_sha256: str) -> Path:
    dotfiles = [(it.path, it.sha256, it.executable) for it in project.dotfiles]
    inputs = [project.spec.sha256, dotfiles, lock_sha256, sorted(_code_stamps())]
    return cache_folder("builds") / hashlib.sha256(json.dumps(inputs).encode()).hexdigest()


def _code_stamps() -> Iterator[tuple[str, int, int]]:
    """These change with any edit or upgrade of gpurig, or of a library that installs packages."""
    paths = [str(found.origin) for found in map(find_spec, _SHAPING_LIBRARIES) if found]
    for folder, children, names in os.walk(Path(__file__).parents[1]):
        children[:] = [name for name in children if name not in ("__pycache__", "_shipped")]
        paths += (os.path.join(folder, name) for name in names)
    for path in paths:
        status = os.stat(path)
        yield path, status.st_size, status.st_ctime_ns
