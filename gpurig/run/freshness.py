"""Tells, without an engine's library or a solver, whether an image still serves a project."""

import hashlib
import re
from pathlib import Path

from gpurig.spec.local_paths import listed_paths, listing, local_sources, stamp_of
from gpurig.spec.project import Project
from gpurig.spec.project_files import Listing
from gpurig.store.cache import atomic_write, cache_folder, mark_used

# The files whose change the image must follow, even where Python imports the project in place.
_BUILT_FROM = re.compile(
    r".*(\.(c|cc|cpp|cxx|cu|cuh|h|hpp|pyx|pxd)|/(setup\.(py|cfg)|pyproject\.toml|CMakeLists\.txt))"
)


def inputs_of(project: Project) -> str | None:
    """Return a hash of what needs a new image, or None if a file is changing right now.

    The spec's `files` are left out, because the container gets them as they are.
    """
    in_place = {it.path for it in project.requirements.lines if it.editable or it.is_extension}
    listings = [
        _built_from(listing(project, path)) if path in in_place else listing(project, path)
        for path in map(Path.resolve, local_sources(project).values())
    ]
    outside = (it for it, _ in listed_paths(project) if not it.is_relative_to(project.folder))
    stamp = stamp_of([*listings, *(listing(project, it) for it in outside)])
    lists = (project.effective_spec, project.requirements.lines, project.requirements.indexes)
    return stamp and str((project.spec.sha256, project.dotfile_pins, lists, stamp))


def _built_from(found: Listing) -> Listing:
    return Listing({path: it for path, it in found.files.items() if _BUILT_FROM.fullmatch(path)})


def is_fresh(project: Project, inputs: str | None, image_id: str | None) -> bool:
    if not (inputs and image_id and project.lock_path.exists()):
        return False
    mark_used(record := _record(project, inputs, image_id))
    return record.exists()


def note_fresh(project: Project, inputs: str | None, image_id: str) -> None:
    if inputs:
        with atomic_write(_record(project, inputs, image_id)):
            pass


def _record(project: Project, inputs: str, image_id: str) -> Path:
    key = hashlib.sha256(ascii((inputs, image_id)).encode() + project.lock_path.read_bytes())
    return cache_folder("builds") / key.hexdigest()
