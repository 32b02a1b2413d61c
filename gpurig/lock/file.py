"""Reads and writes lock files."""

import json
from pathlib import Path

from pydantic import ValidationError

from gpurig.findings import BadInput, Finding
from gpurig.frameworks import known_features
from gpurig.lock.model import FORMAT, Lock
from gpurig.store.cache import atomic_write
from gpurig.toolkits.conda import DRIVER_STUB, TOOLKIT, TOOLKIT_VERSION

MOST_BYTES = 20_000_000
_START_AGAIN = "Restore it from version control, or delete it and run `gpurig lock`."


def lock_bytes(lock: Lock) -> bytes:
    return lock.model_dump_json(indent=2, exclude_defaults=True).encode() + b"\n"


def write_lock(lock: Lock, path: Path) -> None:
    with atomic_write(path) as file:
        file.write(lock_bytes(lock))


def read_lock(path: Path) -> Lock:
    with path.open("rb") as file:
        return parse_lock(file.read(MOST_BYTES + 1), str(path))


def parse_lock(raw: bytes, name: str) -> Lock:
    def refusal(problem: str, remedy: str = _START_AGAIN, line: int | None = None) -> BadInput:
        return BadInput(Finding("bad-lock", "error", problem, remedy, name, line))

    if len(raw) > MOST_BYTES:
        raise refusal(f"The lock is over {MOST_BYTES // 10**6} MB.")
    try:
        data = json.loads(raw)
    except json.JSONDecodeError as error:
        cause = "it holds a merge conflict" if b"\n<<<<<<<" in raw else error.msg.lower()
        raise refusal(f"The lock is not valid JSON: {cause}.", line=error.lineno) from None
    except (ValueError, RecursionError):
        raise refusal("The lock is not valid JSON.") from None
    found = data.get("format") if isinstance(data, dict) else None
    if isinstance(found, int) and found > FORMAT:
        problem = f"The lock has format {found}, and this gpurig reads up to {FORMAT}."
        raise refusal(problem, "Upgrade gpurig.")
    try:
        lock = Lock.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "its top"
        raise refusal(f"The lock is damaged at {place}: {first['msg']}.") from None
    if unknown := set(lock.features) - known_features():
        raise refusal(f"The lock needs {min(unknown)}, which this gpurig lacks.", "Upgrade gpurig.")
    if absent := _absent_pins(lock):
        raise refusal(f"The lock pins no {min(absent)}.")
    return lock


def _absent_pins(lock: Lock) -> set[str]:
    """The packages that every image needs, and that this lock lacks."""
    pinned = {package.name for package in (*lock.conda.packages, *lock.debian.toolkit)}
    needed = {"python"}
    if source := lock.debian_toolkit:
        needed.add(source.names[0])
    elif lock.installer is None:
        needed |= {DRIVER_STUB, TOOLKIT_VERSION if TOOLKIT_VERSION in pinned else TOOLKIT}
    return needed - pinned
