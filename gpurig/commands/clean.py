"""`clean`: trims the cache, and removes what killed builds left in Docker."""

import re
import time
from dataclasses import dataclass
from pathlib import Path

from gpurig.findings import BadInput
from gpurig.image.engine import remove_leftovers
from gpurig.store.cache import cache_root
from gpurig.store.trimming import Folder, trim_cache

_NUMBER = r"([0-9]{1,15}(?:\.[0-9]{1,15})?)"
_SIZE = re.compile(rf"{_NUMBER} ?(?:([kmgt])(i?))?b?", re.IGNORECASE)
_DAY_SECONDS = 86_400


@dataclass(frozen=True)
class Cleaned:
    root: Path
    folders: list[Folder]
    containers: int  # How many containers killed builds had left in Docker.
    images: int  # How many temporary images they had left.


def clean(days: str, max_size: str | None, everything: bool, dry: bool) -> Cleaned:
    """Trim the cache by age and by size. With `dry`, only report what would be removed."""
    if everything and max_size is not None:
        raise BadInput.of("bad-flag", "--all leaves no room for --max-size.", "Give one of them.")
    unused_since = time.time() - _days(days) * _DAY_SECONDS
    most_bytes = 0 if everything else None if max_size is None else _bytes(max_size)
    folders = trim_cache(unused_since, most_bytes, dry)
    containers, images = remove_leftovers(dry)
    return Cleaned(cache_root(), folders, containers, images)


def _days(text: str) -> float:
    if not (match := re.fullmatch(rf"{_NUMBER} ?(d|days?)?", text.strip())):
        raise BadInput.of("bad-flag", f"--days {text!r} is not a number of days.", "Try 30.")
    return float(match[1])


def _bytes(text: str) -> int:
    match = _SIZE.fullmatch(text.strip())
    # Only 0 may lack a unit. A bare 20 probably means gigabytes, and as bytes would remove all.
    if not match or (not match[2] and float(match[1])):
        problem = f"--max-size {text!r} is not a size with a unit."
        raise BadInput.of("bad-flag", problem, "Write it like 20GB, 500MB or 1.5TiB.")
    power = "_kmgt".index((match[2] or "_").lower())
    return round(float(match[1]) * int((1024 if match[3] else 1000) ** power))
