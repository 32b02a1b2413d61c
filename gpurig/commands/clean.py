"""Trims the cache, and removes what dead builds left in the engine."""

import re
import time
from collections import Counter
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from gpurig.findings import BadInput, ToolFailed
from gpurig.image.engine import Engine, engine_errors
from gpurig.store.cache import cache_root, exclusive_cache, remove
from gpurig.store.trimming import Item, survey, to_remove

_NUMBER = r"([0-9]{1,15}(?:\.[0-9]{1,15})?)"
_SIZE = re.compile(rf"{_NUMBER} ?(?:([kmgt])(i?))?b?", re.IGNORECASE)
_DAY_SECONDS = 86_400


@dataclass(frozen=True)
class Folder:
    name: str
    size: int  # Before cleaning.
    removed: int


@dataclass(frozen=True)
class Cleaned:
    root: Path
    folders: list[Folder]
    containers: int
    images: int


def clean(days: str, max_size: str | None, everything: bool, dry: bool) -> Cleaned:
    if everything and max_size is not None:
        raise BadInput.of("bad-flag", "--all leaves no room for --max-size.", "Give one of them.")
    unused_since = time.time() - _days(days) * _DAY_SECONDS
    most_bytes = 0 if everything else None if max_size is None else _bytes(max_size)
    root = cache_root()
    with nullcontext() if dry or not root.exists() else exclusive_cache():
        items = survey(root)
        chosen = to_remove(items, unused_since, most_bytes)
        for path in () if dry else (path for item in chosen for path in item.paths):
            remove(path)
    sizes, removed = _by_folder(items), _by_folder(chosen)
    folders = [Folder(name, size, removed[name]) for name, size in sizes.items()]
    return Cleaned(root, folders, *_sweep_engine(dry))


def _sweep_engine(dry: bool) -> tuple[int, int]:
    with suppress(ToolFailed), engine_errors("looking for leftovers"):  # There may be no engine.
        engine = Engine()
        containers, tags = engine.leftovers()
        if not dry:
            engine.sweep()
        return len(containers), len(tags)
    return 0, 0


def _by_folder(items: list[Item]) -> Counter[str]:
    sizes: Counter[str] = Counter()
    for item in items:
        sizes[item.folder] += item.size
    return sizes


def _days(typed: str) -> float:
    if not (match := re.fullmatch(rf"{_NUMBER} ?(d|days?)?", typed.strip())):
        raise BadInput.of("bad-flag", f"--days {typed!r} is not a number of days.", "Try 30.")
    return float(match[1])


def _bytes(typed: str) -> int:
    match = _SIZE.fullmatch(typed.strip())
    # A bare 20 is likelier to mean gigabytes than to mean that every download should go.
    if not match or (not match[2] and float(match[1])):
        problem = f"--max-size {typed!r} is not a size with a unit."
        raise BadInput.of("bad-flag", problem, "Write it like 20GB, 500MB or 1.5TiB.")
    power = "_kmgt".index((match[2] or "_").lower())
    return round(float(match[1]) * int((1024 if match[3] else 1000) ** power))
