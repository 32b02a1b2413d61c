"""Finds the download addresses of a lock's files, since a lock names no package server."""

from collections.abc import Sequence

from gpurig.lock.conda import conda_address
from gpurig.lock.debian import deb_addresses
from gpurig.lock.installer import installer_address
from gpurig.lock.model import Archive, CondaPackage, Deb, Lock
from gpurig.lock.pypi import index_addresses
from gpurig.lock.uv import Uv
from gpurig.store.store import Pinned, download_failed


def addresses(lock: Lock, packages: Sequence[Pinned]) -> dict[str, list[str]]:
    """Return the addresses to try for each of the lock's `packages`, keyed by its sha256."""
    by_hash = deb_addresses([p for p in packages if isinstance(p, Deb)], lock.debian.dates)
    by_hash |= {p.sha256: [conda_address(p)] for p in packages if isinstance(p, CondaPackage)}
    archives = [p for p in packages if isinstance(p, Archive)]
    by_hash |= {it.sha256: [_origin_address(it)] for it in archives if it.origin}
    by_hash |= index_addresses([it for it in archives if not it.origin], Uv(lock.python))
    if lock.installer and lock.installer.sha256 in {p.sha256 for p in packages}:
        by_hash[lock.installer.pinned.sha256] = [installer_address(lock.installer)]
    return by_hash


def _origin_address(archive: Archive) -> str:
    """Return the URL that the user gave for an archive. Fail for a local path or a repository."""
    if not str(archive.origin).startswith(("http://", "https://")):
        reason = f"It is made from {archive.origin} by a build in the project's own folder."
        raise download_failed(archive.file, [reason])
    return str(archive.origin)
