"""Names the process that made a container or an image, so that others can tell when it has died.

A name joins the machine and namespaces, the process ID and the process's start time. One engine can
serve several machines and containers, so a process that cannot be seen from here counts as alive.
"""

import hashlib
import os
import re
from functools import cache
from pathlib import Path

_NAME = re.compile(r"([0-9a-f]{16})-([1-9][0-9]{0,6})-([0-9]+)")
_ENDED = ("Z", "X")


def own_name() -> str:
    """Return the name of the current process."""
    return f"{_namespace_id()}-{os.getpid()}-{_start_time(os.getpid()) or 0}"


def has_died(name: str) -> bool:
    """Return True only if the named process ran where this one runs, and has certainly ended."""
    parts = _NAME.match(name)
    if not parts or parts[1] != _namespace_id() or parts[3] == "0":
        return False
    try:
        os.kill(int(parts[2]), 0)
    except ProcessLookupError:
        return True
    except PermissionError:
        pass
    # The process ID may have been reused, in which case the start time differs.
    return _start_time(int(parts[2])) not in (None, parts[3])


def _start_time(pid: int) -> str | None:
    """Return a process's start time, in clock ticks since boot.

    The result is empty for a zombie, and None if /proc does not show the process.
    """
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
    except OSError:
        return None
    return "" if fields[0] in _ENDED else fields[19]


@cache
def _namespace_id() -> str:
    """Return an ID shared by all processes that see the same process IDs and start times.

    If that cannot be determined, the ID is random, so that it matches no other process.
    """
    try:
        if os.readlink("/proc/self") != str(os.getpid()):
            raise OSError("/proc belongs to another namespace")
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()
        kinds = (Path("/proc/self/ns", kind) for kind in ("pid", "time"))
        namespaces = [os.readlink(kind) for kind in kinds if kind.is_symlink()]
    except OSError:
        return os.urandom(8).hex()
    return hashlib.sha256(f"{boot}{namespaces}".encode()).hexdigest()[:16]
