"""Finds where a lock's files can be downloaded today."""

from collections.abc import Sequence

from gpurig.lock.conda import conda_address
from gpurig.lock.debian import deb_addresses
from gpurig.lock.installer import installer_address
from gpurig.lock.model import Archive, CondaPackage, Deb, Lock
from gpurig.lock.pypi import index_addresses
from gpurig.lock.uv import Uv
from gpurig.store.store import Pinned, download_failed


def addresses(lock: Lock, packages: Sequence[Pinned]) -> dict[str, list[str]]:
    found = deb_addresses([p for p in packages if isinstance(p, Deb)], lock.debian.dates)
    found |= {p.sha256: [conda_address(p)] for p in packages if isinstance(p, CondaPackage)}
    archives = [p for p in packages if isinstance(p, Archive)]
    found |= {it.sha256: [_own_address(it)] for it in archives if it.origin}
    found |= index_addresses([it for it in archives if not it.origin], Uv(lock.python))
    if lock.installer and lock.installer.sha256 in {p.sha256 for p in packages}:
        found[lock.installer.pinned.sha256] = [installer_address(lock.installer)]
    return found


def _own_address(archive: Archive) -> str:
    if not str(archive.origin).startswith(("http://", "https://")):
        reason = f"It is made from {archive.origin} by a build in the project's own folder."
        raise download_failed(archive.file, [reason])
    return str(archive.origin)
