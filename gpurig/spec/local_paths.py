"""The files and folders on this machine that a project's lock pins, and a quick test for change."""

import hashlib
import os
import time
from collections.abc import Iterable
from operator import attrgetter
from pathlib import Path

from gpurig.spec.addresses import is_address
from gpurig.spec.load import path_in_spec
from gpurig.spec.locate import lock_path
from gpurig.spec.project import Project
from gpurig.spec.project_files import Listing, listing_of, place_of

_STAMPED = attrgetter("st_mode", "st_ino", "st_size", "st_mtime_ns", "st_ctime_ns")
# A file can change again without getting a later time, until the file system's clock has ticked.
_FINE_TICK_NS, _COARSE_TICK_NS = 20_000_000, 2_000_000_000


def origin_of(project: Project, path: Path) -> str:
    """Return a path relative to the spec's folder."""
    return os.path.relpath(path.resolve(), project.spec_path.parent.resolve())


def local_sources(project: Project) -> dict[str, Path]:
    """Return the local folders and archives of steps and requirements, by their origin."""
    named = [it.path or it.archive for it in project.spec.steps]
    paths = [
        path_in_spec(it, project.spec_path.parent) for it in named if it and not is_address(it)
    ]
    paths += [line.path for line in project.requirements.lines if line.path]
    return {f"./{origin_of(project, path)}": path for path in paths}


def listed_files(project: Project) -> dict[Path, str]:
    """Return each path under `files`, and each editable folder, with its place in the image.

    Of several names for one path, this has the last. `listed_paths` has them all.
    """
    folder = project.spec_path.parent
    listed = {path_in_spec(it, folder).resolve(): place_of(it) for it in project.spec.files}
    for line in project.requirements.lines:
        if line.path and line.editable:
            listed.setdefault(line.path, place_of(origin_of(project, line.path)))
    return listed


def listed_paths(project: Project) -> list[tuple[Path, str]]:
    """Return the same with every name. A link is followed unless its target is in the image too."""
    folder, places = project.spec_path.parent.resolve(), []
    named = [(path_in_spec(it, folder), place_of(it)) for it in project.spec.files]
    in_place = [path.resolve() for path, place in named if path.resolve() == folder / place]
    for path, place in named:
        is_link = path.is_symlink() and not path.readlink().is_absolute() and path == folder / place
        stays = is_link and any(map(path.resolve().is_relative_to, in_place))
        places.append((path if stays else path.resolve(), place))
    known = {path.resolve() for path, _ in named}
    editable = (it for it in listed_files(project).items() if it[0] not in known)
    return list(dict.fromkeys([*places, *editable]))


def own_files(project: Project) -> set[Path]:
    """The lock cannot hold its own hash, and the image carries it and the spec anyway."""
    specs = (project.spec_path, *project.ancestors)
    return {it.resolve() for spec in specs for it in (spec, lock_path(spec))}


def listing(project: Project, path: Path) -> Listing:
    return listing_of(path, project.spec_path.parent, own_files(project))


def stamp_of(listings: Iterable[Listing]) -> str | None:
    """Return a hash that changes whenever a listed file does, or None if one has only just changed.

    It holds only on this machine, and reads no file.
    """
    now, digest = time.time_ns(), hashlib.sha256()
    for it in listings:
        newest = max((status.st_ctime_ns for status in it.files.values()), default=0)
        if abs(now - newest) < (_FINE_TICK_NS if newest % 10**9 else _COARSE_TICK_NS):
            return None
        digest.update(os.fsencode("\0".join([*it.files, "", *it.empty_folders, "", *it.left_out])))
        digest.update(str([hash(tuple(map(_STAMPED, it.files.values()))), it.findings]).encode())
    return digest.hexdigest()


def local_stamp(project: Project) -> str | None:
    """Return the stamp of all that the project's lock pins from this machine."""
    paths = [it.resolve() for it in local_sources(project).values()]
    paths += [path for path, _ in listed_paths(project)]
    return stamp_of([listing(project, path) for path in dict.fromkeys(paths)])
