"""Removes old and surplus files from the cache, and reports the sizes by folder."""

from collections import Counter
from contextlib import nullcontext
from dataclasses import dataclass

from gpurig.store.cache import cache_root, exclusive_cache, remove
from gpurig.store.trimming import Item, survey, to_remove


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
