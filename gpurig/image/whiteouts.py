"""Whiteouts: the marker files by which a layer deletes files of the layers below it.

`a/.wh.b` deletes `a/b` with everything in it, and `a/.wh..wh..opq` empties the folder `a`. A
whiteout never affects a file of the layer that it is in, wherever it stands in that layer's tar.
"""

import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol, TypeVar

from gpurig.image.entries import Entry, file

WHITEOUT = ".wh."
_OPAQUE = ".wh..wh..opq"


class LayerItem(Protocol):
    """Any description of one entry of a layer. A folder has the kind "dir"."""

    @property
    def path(self) -> str: ...

    @property
    def kind(self) -> str: ...


_Item = TypeVar("_Item", bound=LayerItem)


class Whiteout(NamedTuple):
    """A deletion of `name` from `folder`, or of all that is in `folder` if `name` is None."""

    folder: str
    name: str | None


def whiteout_entry(path: str) -> Entry:
    """Return the entry by which a layer deletes `path` from the layers below it."""
    folder, name = posixpath.split(path)
    return file(posixpath.join(folder, WHITEOUT + name), b"")


def read_whiteout(path: str) -> Whiteout | None:
    """Return the deletion that an entry at `path` stands for, or None for an ordinary entry."""
    folder, _, name = path.rpartition("/")
    if not name.startswith(WHITEOUT):
        return None
    return Whiteout(folder, None if name == _OPAQUE else name.removeprefix(WHITEOUT))


def layer_steps(layer: Sequence[_Item]) -> Iterator[_Item | Whiteout]:
    """Yield a layer's deletions and entries in the order in which to apply them to a file system.

    The deletions come first, so that they reach only the lower layers. The layer's folders that
    lead to a deletion are yielded ahead of it as well: such a folder can replace a lower link,
    and the deletion must not pass through that link.
    """
    whiteouts: list[Whiteout] = []
    entries: list[_Item] = []
    for item in layer:
        if whiteout := read_whiteout(item.path):
            whiteouts.append(whiteout)
        else:
            entries.append(item)
    folders = {it.path: it for it in entries if it.kind == "dir"} if whiteouts else {}
    for whiteout in sorted(whiteouts, key=lambda it: (len(it.folder), it.folder)):
        parents = reversed(list(_with_parents(whiteout.folder)))
        yield from (folders.pop(it) for it in parents if it in folders)
        yield whiteout
    yield from entries


def apply_layer(lower: Mapping[str, _Item], layer: Iterable[_Item]) -> dict[str, _Item]:
    """Return the entries, by path, that exist after `layer` is laid over the entries `lower`.

    Paths are compared as text, so they must be normalised, and links are not followed.
    """
    removed: set[str] = set()
    emptied: set[str] = set()
    added: dict[str, _Item] = {}
    for item in layer:
        if whiteout := read_whiteout(item.path):
            if whiteout.name is None:
                emptied.add(whiteout.folder)
            else:
                removed.add(posixpath.join(whiteout.folder, whiteout.name))
            continue
        if item.kind != "dir":
            # A file or a link replaces a lower folder together with its contents.
            removed.add(item.path)
        # AUFS keeps its bookkeeping in folders such as .wh..wh.plnk, which no container sees.
        if f"/{WHITEOUT}" not in f"/{item.path}":
            added[item.path] = item
    emptied |= removed
    folders = {path.rpartition("/")[0] for path in lower}
    intact = {it for it in folders if emptied.isdisjoint(_with_parents(it))}
    kept = {
        path: item
        for path, item in lower.items()
        if path not in removed and path.rpartition("/")[0] in intact
    }
    return kept | added


def _with_parents(folder: str) -> Iterator[str]:
    """Yield a folder and each folder above it, ending with the root as an empty string."""
    while folder:
        yield folder
        folder = folder.rpartition("/")[0]
    yield ""
