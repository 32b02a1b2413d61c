"""How much memory the host can still give this process."""

import re
from pathlib import Path
from typing import Dict, Iterator, Optional, Tuple

# For each version of cgroups: the limit's file, the usage's file, and the field of memory.stat that
# counts the cache which the kernel can reclaim.
_V2 = ("memory.max", "memory.current", "inactive_file")
_V1 = ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file")


def host_memory(root: Path = Path("/")) -> Dict[str, Optional[int]]:
    """Return the host's total and available memory and the cgroup limit, in bytes.

    The limit is the lowest among the cgroups that contain this process, or None if there is none.
    """
    info = _read(root / "proc/meminfo")
    total, available = (1024 * _field(info, name + ":") for name in ("MemTotal", "MemAvailable"))
    limits = [(limit, room) for limit, room in _cgroups(root) if limit < total]
    return {
        "total": total,
        "available": min([available, *(room for _, room in limits)]),
        "cgroup_limit": min((limit for limit, _ in limits), default=None),
    }


def _cgroups(root: Path) -> Iterator[Tuple[int, int]]:
    """Yield the memory limit and the unused bytes of each cgroup that contains this process."""
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        top = root / "sys/fs/cgroup" / ("memory" if controllers else "")
        limit_file, usage_file, reclaimable = _V1 if controllers else _V2
        cgroup = Path(path.lstrip("/"))
        for folder in (top / part for part in (cgroup, *cgroup.parents)):
            limit, usage = (_read(folder / name).strip() for name in (limit_file, usage_file))
            if limit.isdigit() and usage.isdigit():
                in_use = int(usage) - _field(_read(folder / "memory.stat"), reclaimable)
                yield int(limit), max(int(limit) - in_use, 0)


def _field(text: str, name: str) -> int:
    found = re.search(rf"^{name}\s+([0-9]+)", text, re.MULTILINE)
    return int(found.group(1)) if found else 0


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
