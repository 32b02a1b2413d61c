"""Lists what the cache holds, and removes its old and surplus files for `clean`."""

import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

from gpurig.frameworks import weight_folders
from gpurig.store.cache import IN_USE, MADE_HERE, PARTIAL, cache_root, exclusive_cache, remove


class Worth(IntEnum):
    """How costly an item is to get back. Items of lower worth are removed first."""

    LEFTOVER = 0
    REMADE = 1  # Can be made again from the downloads, or from a server's current index.
    DOWNLOAD = 2  # Its server may have withdrawn it.
    KEPT = 3


_ANY, _SHA256 = ".*", "[0-9a-f]{64}"
# What each folder is worth, and the names that gpurig gives within it. All else is kept, since
# GPURIG_CACHE can be a folder that holds more than the cache.
_FOLDERS = {
    "tmp": (Worth.LEFTOVER, r"gpurig-[0-9a-f]{32}(\.lock)?|tmp[a-z0-9_]{8}"),
    "downloads": (Worth.LEFTOVER, rf"{_SHA256}(\.lock)?"),
    "layers": (Worth.REMADE, rf"{_SHA256}\.(json|tar)"),
    "interpreters": (Worth.REMADE, rf"{_SHA256}(\.lock)?"),
    "builds": (Worth.REMADE, _SHA256),
    "notebooks": (Worth.REMADE, rf"{_SHA256}(\.lock)?"),
    "kernels": (Worth.REMADE, _SHA256),
    "weights": (Worth.DOWNLOAD, "|".join(it[1:] for it in weight_folders())),
    "packed": (Worth.REMADE, _ANY),
    "logs": (Worth.REMADE, r".*-[0-9a-f]{12}\.log"),
    "audits": (Worth.REMADE, _ANY),
    "store": (Worth.DOWNLOAD, rf"{_SHA256}({re.escape(MADE_HERE)})?"),
}
# Other programs' caches, which only stay consistent as a whole.
_WHOLE_FOLDERS = ("rattler", "uv")


@dataclass(frozen=True)
class Item:
    """Files that are kept or removed as one."""

    folder: str
    paths: tuple[Path, ...]
    worth: Worth
    size: int
    last_used: float


def survey(root: Path) -> list[Item]:
    """Return every item in the cache at `root`."""
    items: list[Item] = []
    for folder in sorted(root.iterdir()) if root.is_dir() else ():
        if folder.name in _FOLDERS and folder.is_dir():
            items += _items_in(folder)
        elif folder.name != IN_USE:
            worth = Worth.REMADE if folder.name in _WHOLE_FOLDERS else Worth.KEPT
            items.append(_item(folder.name, [folder], worth))
    return items


def to_remove(items: Iterable[Item], unused_since: float, most_bytes: int | None) -> list[Item]:
    """Return leftovers, rebuildable items unused since that time, and any excess in size.

    A download is removed only to meet `most_bytes`, and only after everything of lower worth.
    """
    ranked = sorted(items, key=lambda item: (item.worth, item.last_used))
    left, chosen = sum(item.size for item in ranked), []
    for item in ranked:
        old = item.worth == Worth.REMADE and item.last_used <= unused_since
        too_much = most_bytes is not None and (left > most_bytes or not most_bytes)
        if item.worth == Worth.LEFTOVER or old or (too_much and item.worth != Worth.KEPT):
            chosen.append(item)
            left -= item.size
    return chosen


def _items_in(folder: Path) -> Iterator[Item]:
    worth, names = _FOLDERS[folder.name]
    groups: dict[Path, list[Path]] = defaultdict(list)
    for path in sorted(folder.iterdir()):
        if path.match(PARTIAL):
            yield _item(folder.name, [path], Worth.LEFTOVER)
        elif re.fullmatch(names, path.name):
            is_mark = folder.name == "store" and path.suffix == MADE_HERE
            group = _tar_of(path) if folder.name == "layers" else path
            groups[path.with_suffix("") if is_mark else group].append(path)
        else:
            yield _item(folder.name, [path], Worth.KEPT)
    for paths in groups.values():
        yield _item(folder.name, paths, Worth.REMADE if paths[-1].suffix == MADE_HERE else worth)


def _tar_of(path: Path) -> Path:
    """Return the tar that a layer's record describes, so that the two form one item."""
    if path.suffix == ".json":
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            digest = json.loads(path.read_bytes())["digest"]
            return path.with_name(f"{digest.removeprefix('sha256:')}.tar")
    return path


def _item(folder: str, paths: Sequence[Path], worth: Worth) -> Item:
    statuses = {(it.st_dev, it.st_ino): it for path in paths for it in _statuses(path)}.values()
    last_used = max((status.st_mtime for status in statuses), default=0)
    return Item(folder, tuple(paths), worth, sum(it.st_size for it in statuses), last_used)


def _statuses(path: Path) -> Iterator[os.stat_result]:
    """Yield the status of each file in a tree, skipping any that a running build removes."""
    with suppress(OSError):
        if path.is_symlink() or not path.is_dir():
            yield path.lstat()
            return
        for child in path.iterdir():
            yield from _statuses(child)


@dataclass(frozen=True)
class Folder:
    name: str
    size: int  # In bytes, before cleaning.
    removed: int


def trim_cache(unused_since: float, most_bytes: int | None, dry: bool) -> list[Folder]:
    """Remove what was last used before a time, and then more until the cache fits `most_bytes`.

    With `dry`, nothing is removed, and the result says what would be.
    """
    root = cache_root()
    with nullcontext() if dry or not root.exists() else exclusive_cache():
        items = survey(root)
        chosen = to_remove(items, unused_since, most_bytes)
        for path in () if dry else (path for item in chosen for path in item.paths):
            remove(path)
    sizes, removed = _by_folder(items), _by_folder(chosen)
    return [Folder(name, size, removed[name]) for name, size in sizes.items()]


def _by_folder(items: list[Item]) -> Counter[str]:
    sizes: Counter[str] = Counter()
    for item in items:
        sizes[item.folder] += item.size
    return sizes
