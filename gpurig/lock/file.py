"""Reads and writes lock files."""

import json
import re
import shlex
from pathlib import Path

from pydantic import ValidationError

from gpurig.findings import BadInput, Finding
from gpurig.frameworks import enabled_bridges, known_features
from gpurig.lock.model import EXACT_FILES, FORMAT, LINKED_LIBRARIES, Lock
from gpurig.store.cache import atomic_write
from gpurig.toolkits.conda import DRIVER_STUB, TOOLKIT, TOOLKIT_VERSION

MOST_BYTES = 20_000_000
_DEFAULT_REMEDY = "Restore it from version control, or delete it and run `gpurig lock`."


def lock_bytes(lock: Lock) -> bytes:
    """Serialize a lock without its default values, so a new optional field changes no old lock."""
    return lock.model_dump_json(indent=2, exclude_defaults=True).encode() + b"\n"


def write_lock(lock: Lock, path: Path) -> None:
    with atomic_write(path) as file:
        file.write(lock_bytes(lock))


def read_lock(path: Path) -> Lock:
    with path.open("rb") as file:
        return parse_lock(file.read(MOST_BYTES + 1), str(path))


def parse_lock(raw: bytes, name: str) -> Lock:
    """Parse and validate a lock. `name` is the file name to show in errors."""

    def bad_lock(problem: str, remedy: str = _DEFAULT_REMEDY, line: int | None = None) -> BadInput:
        return BadInput(Finding("bad-lock", "error", problem, remedy, name, line))

    if len(raw) > MOST_BYTES:
        raise bad_lock(f"The lock is over {MOST_BYTES // 10**6} MB.")
    try:
        data = json.loads(raw)
    except json.JSONDecodeError as error:
        cause, remedy = error.msg.lower(), _DEFAULT_REMEDY
        if re.search(rb"(?m)^<<<<<<<", raw):
            mend = f"git checkout --ours {shlex.quote(name)} && gpurig lock"
            cause, remedy = "it holds a merge conflict", f"Merge the spec, and run `{mend}`."
        raise bad_lock(f"The lock is not valid JSON: {cause}.", remedy, error.lineno) from None
    except (ValueError, RecursionError):
        raise bad_lock("The lock is not valid JSON.") from None
    lock_format = data.get("format") if isinstance(data, dict) else None
    if isinstance(lock_format, int) and lock_format > FORMAT:
        problem = f"The lock has format {lock_format}, and this gpurig reads up to {FORMAT}."
        raise bad_lock(problem, "Upgrade gpurig.")
    try:
        lock = Lock.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "its top"
        raise bad_lock(f"The lock is damaged at {place}: {first['msg']}.") from None
    if unknown := set(lock.features) - known_features() - {EXACT_FILES, LINKED_LIBRARIES}:
        raise bad_lock(
            f"The lock needs {min(unknown)}, which this gpurig lacks.", "Upgrade gpurig."
        )
    if missing := _missing_pins(lock):
        raise bad_lock(f"The lock pins no {min(missing)}.")
    return lock


def _missing_pins(lock: Lock) -> set[str]:
    """Return the names of the packages that the lock must pin but does not."""
    pinned = {package.name for package in (*lock.conda.packages, *lock.debian.toolkit)}
    needed = {"python"}
    if source := lock.debian_toolkit:
        needed.add(source.names[0])
    elif lock.installer is None:
        needed |= {DRIVER_STUB, TOOLKIT_VERSION if TOOLKIT_VERSION in pinned else TOOLKIT}
    for framework, bridge in enabled_bridges(lock.features):
        needed |= {framework.package.distribution} - {it.name for it in lock.pypi.wheels}
        needed |= set() if lock.bridge_compiler else {f"compiler for {bridge.name}"}
    extensions = [it.extension for it in lock.extensions if it.extension]
    if any(it.needs_tools for it in extensions) and not (lock.extension_compiler or lock.compiler):
        needed.add("compiler for extensions")
    return needed - pinned
