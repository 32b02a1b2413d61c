"""Puts a file, or a tar of some entries, into the store."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

from gpurig.image.entries import Entry
from gpurig.image.tars import tar_chunks, write_tar
from gpurig.lock.model import Archive
from gpurig.store.cache import MADE_HERE, scratch
from gpurig.store.store import Store, file_sha256


def safe_name(name: str) -> str:
    """Return the name with only the characters, and the length, that a lock allows."""
    return re.sub(r"[^A-Za-z0-9_.+!-]+", "-", name).lstrip(".+!-")[:200] or "source"


def tar_sha256(entries: Iterable[Entry]) -> str:
    """Return the hash that a tar of the entries would have, without writing it."""
    digest = hashlib.sha256()
    for chunk in tar_chunks(entries):
        digest.update(chunk)
    return digest.hexdigest()


def store_tar(entries: Iterable[Entry], name: str, origin: str, store: Store) -> Archive:
    """Put a tar of the entries into the store, and return its pin."""
    with scratch() as folder:
        path = folder / f"{safe_name(name)}.tar"
        sha256 = write_tar(entries, path).removeprefix("sha256:")
        pin = archive_pin(name, path.name, path.stat().st_size, sha256, origin)
        if "://" not in str(origin):
            store.path(pin).with_suffix(MADE_HERE).touch()
        path.replace(store.path(pin))
        return pin


def store_file(path: Path, name: str, origin: str, store: Store) -> Archive:
    """Copy a local file into the store, and return its pin."""
    pin = archive_pin(name, path.name, path.stat().st_size, file_sha256(path), origin)
    store.local_files[pin.sha256] = path.absolute()
    try:
        store.ensure([pin], lambda missing: {})
    finally:
        del store.local_files[pin.sha256]
    return pin


def archive_pin(name: str, file: str, size: int, sha256: str, origin: str) -> Archive:
    """Return a pin whose version is the start of its hash, until metadata gives a real one."""
    fields = {
        "name": safe_name(name),
        "file": safe_name(file),
        "version": sha256[:12],
        "origin": origin,
    }
    return Archive.model_validate(fields | {"size": size, "sha256": sha256})
