"""A host's manifest: every file that an environment has there, and the layer that brings it."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from gpurig.image.oci import json_bytes
from gpurig.image.whiteouts import apply_layer
from gpurig.layers.environment import CUDA_HOME, PREFIX, Layout

FORMAT = 1
_FOLDER = ["dir", 0o755, 0, "", 0]


class _File(NamedTuple):
    """A path on the host with its row of the manifest, whose first item is the file's kind."""

    path: str
    row: list[Any]

    @property
    def kind(self) -> str:
        return str(self.row[0])


def manifest_bytes(
    layout: Layout, layers: Sequence[Mapping[str, Any]], listings: Sequence[Mapping[str, list[Any]]]
) -> bytes:
    """Return the manifest as JSON.

    `layers` run from the bottom up, and each has a `name` and a `digest`. `listings` has one
    listing for each layer, which maps a path in the image to a row. A row starts with the file's
    kind, and ends with the path that the file is a hard link to, if any.
    """
    trees = [layout.prefix, *([CUDA_HOME] if layout.is_default else [])]
    files = {tree: _File(tree, _FOLDER) for tree in trees}
    for index, listing in enumerate(listings):
        files = apply_layer(files, list(_host_files(layout, listing, index)))
    reachable: dict[str, list[Any]] = {}
    # A file is installed only if every folder between it and the top of its tree is listed.
    for path in sorted(files):
        if path in trees or reachable.get(posixpath.dirname(path), [""])[0] == "dir":
            reachable[path] = files[path].row
    return json_bytes(
        {
            "format": FORMAT,
            "trees": trees,
            "places": {it.lstrip("/"): layout.moved(it) for it in (PREFIX, CUDA_HOME)},
            "layers": [{"name": it["name"], "digest": it["digest"]} for it in layers],
            "files": reachable,
        }
    )


def _host_files(layout: Layout, listing: Mapping[str, list[Any]], layer: int) -> Iterator[_File]:
    """Yield the entries of one layer that belong on a host, under their paths there."""
    for name, (*row, linked_to) in listing.items():
        if f"/{name}/".startswith((f"{PREFIX}/", f"{CUDA_HOME}/")):
            hard_link = [layout.moved(f"/{linked_to}")] if linked_to else []
            yield _File(layout.moved(f"/{name}"), [*row, layer, *hard_link])
