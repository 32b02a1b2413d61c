"""Arranges a toolkit from any source in NVIDIA's usual layout under /usr/local/cuda.

A "place" is a path relative to that folder.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from gpurig.image.entries import Entry, file, symlink
from gpurig.layers.environment import CUDA_HOME
from gpurig.toolkits.base import Moves

HOME = CUDA_HOME.lstrip("/")

_MOST_LINKS_IN_A_ROW = 10


def place_of(path: str, moves: Moves) -> str:
    """Return the place that the first matching rule gives `path`, or "" to leave it out."""
    return next((m.expand(to) for pattern, to in moves if (m := re.fullmatch(pattern, path))), "")


def version_file(version: str) -> dict[str, Entry]:
    return {"version.txt": file("", f"CUDA Version {version}\n")}


def moved(entries: Iterable[Entry], moves: Moves) -> dict[str, Entry]:
    """Return the entries that `moves` keeps, by their places, with modes and owners normalised.

    A link is pointed at the new place of its target, and is dropped if the target is.
    """
    files, links = {}, {}
    for entry in entries:
        if entry.kind == "dir" or not (place := place_of(entry.path, moves)):
            continue
        if entry.kind == "file":
            mode = 0o755 if entry.mode & 0o100 else 0o644
            files[place] = replace(entry, mode=mode, uid=0, gid=0, capability=None, inode=None)
            continue
        pointed_to = posixpath.join("/", posixpath.dirname(entry.path), entry.target)
        target = place_of(posixpath.normpath(pointed_to).lstrip("/"), moves)
        if target not in ("", place):
            links[place] = target
    return files | {
        place: _link(place, target)
        for place, target in links.items()
        if place not in files and _resolves_to_file(files, links, target)
    }


def _resolves_to_file(files: dict[str, Entry], links: dict[str, str], path: str) -> bool:
    """Tell whether following the links from `path` leads to one of `files`."""
    for _ in range(_MOST_LINKS_IN_A_ROW):
        if path in files:
            return True
        path = links.get(path, "")
    return False


def _link(place: str, target: str) -> Entry:
    return symlink(place, posixpath.relpath(f"/{target}", posixpath.dirname(f"/{place}")))


def toolkit_entries(files: dict[str, Entry]) -> Iterator[Entry]:
    """Yield `files` at their paths in the image, adding the links that programs and nvcc expect."""
    files = dict(files)
    for place in sorted(files):
        if library := re.fullmatch(r"(lib64/lib[\w-]+\.so)\.[0-9.]+", place):
            files.setdefault(library[1], _link(library[1], place))
    for place in sorted(files):
        if place.startswith("lib64/libnvvm"):
            files[f"nvvm/{place}"] = _link(f"nvvm/{place}", place)
    if "bin/nvcc" in files:
        for name, folder in (("include", "include"), ("lib", "lib64"), ("nvvm", "nvvm")):
            files[f"targets/x86_64-linux/{name}"] = _link(f"targets/x86_64-linux/{name}", folder)
    for place, entry in files.items():
        yield replace(entry, path=f"{HOME}/{place}")
