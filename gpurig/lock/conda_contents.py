"""Finds the Python packages that conda installs, so that no wheel is laid over one."""

import asyncio
import re
from collections.abc import Sequence

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version
from rattler.package_streaming import PackageArchive

from gpurig.lock.conda import conda_address
from gpurig.lock.model import CondaPackage
from gpurig.lock.source_archives import Metadata
from gpurig.store.cache import scratch
from gpurig.store.store import Store

_INSTALLED = re.compile(
    r"(?:lib/[^/]+/)?site-packages/([^/-]+)-([^/-]+?)(?:-py[^/]*)?\.(?:dist|egg)-info"
)


def python_packages(packages: Sequence[CondaPackage], store: Store) -> list[Metadata]:
    """Without their dependencies, which conda has seen to."""
    store.ensure(packages, lambda missing: {it.sha256: [conda_address(it)] for it in missing})
    found = {}
    for package in packages:
        for match in filter(None, map(_INSTALLED.match, asyncio.run(_paths(package, store)))):
            try:
                found[canonicalize_name(match[1])] = str(Version(match[2]))
            except InvalidVersion:
                continue
    return [Metadata(name, version) for name, version in sorted(found.items())]


async def _paths(package: CondaPackage, store: Store) -> list[str]:
    with scratch() as folder:
        named = folder / package.file  # rattler tells the two archive formats apart by name.
        named.symlink_to(store.path(package))
        return [str(path) for path in await (await PackageArchive.from_path(named)).list_files()]
