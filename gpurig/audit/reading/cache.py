"""Keeps the listing of a layer, or of a run of them, by digest. Docker is slow to give them out."""

import hashlib
from contextlib import suppress
from functools import cache
from pathlib import Path

from pydantic import TypeAdapter

from gpurig.audit.model import Member
from gpurig.store.cache import atomic_write, cache_folder

FORMAT = 1


def recall(digest: str) -> list[Member] | None:
    try:
        return _listing().validate_json(_path(digest).read_bytes())
    except (OSError, ValueError):
        return None


def remember(digest: str, members: list[Member]) -> None:
    """Only for a digest that Docker or gpurig worked out: an archive can claim any."""
    with suppress(OSError), atomic_write(_path(digest)) as file:
        file.write(_listing().dump_json(members))


@cache
def _listing() -> TypeAdapter[list[Member]]:
    return TypeAdapter(list[Member])


def _path(digest: str) -> Path:
    key = hashlib.sha256(_reader() + digest.encode()).hexdigest()
    return cache_folder("audits") / f"{key}.v{FORMAT}.json"


@cache
def _reader() -> bytes:
    """The code that makes listings, so that a change to it can never meet a stale one."""
    folder = Path(__file__).parent
    sources = [folder.parent / "model.py", folder.parent / "names.py", *sorted(folder.glob("*.py"))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).digest()
