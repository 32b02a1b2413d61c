"""Gives a toolkit from any source the usual shape under /usr/local/cuda."""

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
    return next((m.expand(to) for pattern, to in moves if (m := re.fullmatch(pattern, path))), "")


def version_file(version: str) -> dict[str, Entry]:
    return {"version.txt": file("", f"CUDA Version {version}\n")}


def moved(entries: Iterable[Entry], moves: Moves) -> dict[str, Entry]:
    """By path within the toolkit. Links follow what they point to, or go with it."""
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
        if place not in files and _ends_in(files, links, target)
    }


def _ends_in(files: dict[str, Entry], links: dict[str, str], path: str) -> bool:
    for _ in range(_MOST_LINKS_IN_A_ROW):
        if path in files:
            return True
        path = links.get(path, "")
    return False


def _link(place: str, target: str) -> Entry:
    return symlink(place, posixpath.relpath(f"/{target}", posixpath.dirname(f"/{place}")))


def toolkit_entries(files: dict[str, Entry]) -> Iterator[Entry]:
    """The files in their place, with the links that programs and nvcc look for."""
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
