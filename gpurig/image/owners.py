"""Names the process that made a container or an image, so that others can tell when it has died.

An engine can serve several machines and containers. A process that cannot be seen from here
counts as alive.
"""

import hashlib
import os
import re
from functools import cache
from pathlib import Path

_NAME = re.compile(r"([0-9a-f]{16})-([1-9][0-9]{0,6})-([0-9]+)")
_ENDED = ("Z", "X")


def own_name() -> str:
    return f"{_place()}-{os.getpid()}-{_started(os.getpid()) or 0}"


def has_died(name: str) -> bool:
    parts = _NAME.match(name)
    if not parts or parts[1] != _place() or parts[3] == "0":
        return False
    try:
        os.kill(int(parts[2]), 0)
    except ProcessLookupError:
        return True
    except PermissionError:
        pass
    # The number may have been given to another process since.
    return _started(int(parts[2])) not in (None, parts[3])


def _started(pid: int) -> str | None:
    """In ticks since boot. Empty for a process that has ended, and None if /proc hides it."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
    except OSError:
        return None
    return "" if fields[0] in _ENDED else fields[19]


@cache
def _place() -> str:
    """The same for all processes that see one another's numbers and start times."""
    try:
        if os.readlink("/proc/self") != str(os.getpid()):
            raise OSError("/proc belongs to another namespace")
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()
        kinds = (Path("/proc/self/ns", kind) for kind in ("pid", "time"))
        namespaces = [os.readlink(kind) for kind in kinds if kind.is_symlink()]
    except OSError:
        return os.urandom(8).hex()
    return hashlib.sha256(f"{boot}{namespaces}".encode()).hexdigest()[:16]
