"""The list of every file that an environment has on a host, and the layer that brings it."""

import posixpath
from collections.abc import Mapping, Sequence
from typing import Any

from gpurig.image.oci import json_bytes
from gpurig.image.tars import WHITEOUT
from gpurig.layers.environment import CUDA_HOME, PREFIX, Layout

FORMAT = 1
_FOLDER = ["dir", 0o755, 0, "", 0]


def manifest_bytes(
    layout: Layout, layers: Sequence[Mapping[str, Any]], listings: Sequence[Mapping[str, list[Any]]]
) -> bytes:
    """`layers` have a `name` and a `digest`, and `listings` are theirs, from the bottom."""
    trees = [layout.prefix, *([CUDA_HOME] if layout.is_default else [])]
    files: dict[str, list[Any]] = dict.fromkeys(trees, _FOLDER)
    for index, listing in enumerate(listings):
        for name, (*row, linked_to) in listing.items():
            if not f"/{name}/".startswith((f"{PREFIX}/", f"{CUDA_HOME}/")):
                continue
            folder, base = posixpath.split(layout.moved(f"/{name}"))
            if base.startswith(WHITEOUT):
                files.pop(f"{folder}/{base.removeprefix(WHITEOUT)}", None)
            else:
                first = [layout.moved(f"/{linked_to}")] if linked_to else []
                files[f"{folder}/{base}"] = [*row, index, *first]
    reachable: dict[str, list[Any]] = {}
    # A later layer can delete a folder, or put a file in its place.
    for path in sorted(files):
        if path in trees or reachable.get(posixpath.dirname(path), [""])[0] == "dir":
            reachable[path] = files[path]
    return json_bytes(
        {
            "format": FORMAT,
            "trees": trees,
            "places": {it.lstrip("/"): layout.moved(it) for it in (PREFIX, CUDA_HOME)},
            "layers": [{"name": it["name"], "digest": it["digest"]} for it in layers],
            "files": reachable,
        }
    )
