"""Solves conda packages with py-rattler."""

import asyncio
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from urllib.parse import quote

import rattler
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version
from rattler.exceptions import (
    GatewayError,
    InvalidChannelError,
    InvalidMatchSpecError,
    SolverError,
)
from rattler.package_streaming import PackageArchive

from gpurig.credentials import redact
from gpurig.findings import BadInput, ToolFailed
from gpurig.lock.metadata import Metadata
from gpurig.lock.mirrors import conda_channel
from gpurig.lock.model import CondaLock, CondaPackage
from gpurig.store.cache import cache_folder, scratch
from gpurig.store.store import Store
from gpurig.toolkits.conda import DRIVER_STUB

CHANNEL = "conda-forge"
# Fixed, so that the machine that locks does not shape the lock. glibc is older than the image's,
# to keep the packages usable on older systems.
_SYSTEM = {"__glibc": "2.28", "__linux": "4.4", "__unix": "0"}
# cudatoolkit has no link-time libcuda, and this is the oldest that conda-forge has. The driver's
# symbols are unversioned, so a program linked against it runs on older drivers too.
_DRIVER_STUB_REQUEST = f"{DRIVER_STUB} 12.0.*"

_INSTALLED = re.compile(
    r"(?:lib/[^/]+/)?site-packages/([^/-]+)-([^/-]+?)(?:-py[^/]*)?\.(?:dist|egg)-info"
)


def solve_conda(
    requests: tuple[str, ...], keep: Sequence[CondaPackage], limits: Sequence[str] = ()
) -> CondaLock:
    with _failures_explained([*requests, *limits]):
        records = asyncio.run(_solve([*requests, *limits], {package.sha256 for package in keep}))
    return _conda_lock(requests, map(_package, records))


def versions_as_of(requests: Sequence[str], day: str) -> list[str]:
    """Limits to the releases of that day. Their later builds suit today's Python and libraries."""
    limits = []
    for request in requests:
        with _failures_explained([request]):
            offered = asyncio.run(_offered([request], recursive=False))
        old = [it for it in offered if not it.timestamp or it.timestamp.date().isoformat() <= day]
        if newest := max(old, key=lambda record: record.version, default=None):
            limits.append(f"{newest.name.normalized} <={newest.version}")
    return limits


def depends_on_python(names: Sequence[str]) -> dict[str, bool]:
    """For each of them that the channel has."""
    with _failures_explained(names):
        offered = asyncio.run(_offered(names, recursive=False)) if names else []
    newest = {it.name.normalized: it for it in sorted(offered, key=lambda record: record.version)}
    return {name: any(it.split()[0] == "python" for it in r.depends) for name, r in newest.items()}


def with_driver_stub(solved: CondaLock, keep: Sequence[CondaPackage]) -> CondaLock:
    """Not solved with the rest: its metadata, though not its one file, rules out older toolkits."""
    if any(package.name == DRIVER_STUB for package in solved.packages):
        return solved
    with _failures_explained([_DRIVER_STUB_REQUEST]):
        stubs = asyncio.run(_offered([_DRIVER_STUB_REQUEST], recursive=False))
    if not stubs:
        problem = f"This mirror of {CHANNEL} lacks {_DRIVER_STUB_REQUEST}."
        raise ToolFailed.of("download-failed", problem, "Choose a full mirror (docs/mirrors.md).")
    kept = {package.sha256 for package in keep}
    stub = max(stubs, key=lambda r: (_sha256(r) in kept, r.version, r.build_number, r.file_name))
    return _conda_lock(solved.requests, [*solved.packages, _package(stub)])


def conda_address(package: CondaPackage) -> str:
    return f"{conda_channel(package.channel)}/{package.subdir}/{quote(package.file)}"


def _conda_lock(requests: tuple[str, ...], packages: Iterable[CondaPackage]) -> CondaLock:
    return CondaLock(requests=requests, packages=tuple(sorted(packages, key=lambda it: it.name)))


@contextmanager
def _failures_explained(requests: Sequence[str]) -> Iterator[None]:
    try:
        yield
    except (SolverError, InvalidMatchSpecError) as error:
        problem = f"{CHANNEL} cannot supply {', '.join(requests)}:\n{str(error).strip()}"
        remedy = "Change cuda, python, cudnn, nccl or conda in the spec."
        raise BadInput.of("unsolvable", problem, remedy) from None
    except (GatewayError, InvalidChannelError) as error:
        problem = redact(f"Could not read the index of {conda_channel(CHANNEL)}: {error}")
        remedy = "Check the network, or choose another mirror (docs/mirrors.md)."
        raise ToolFailed.of("download-failed", problem, remedy) from None


def _gateway() -> tuple[rattler.Gateway, list[rattler.Channel], list[rattler.Subdir]]:
    subdirs = [rattler.Subdir("linux-64"), rattler.Subdir("noarch")]
    channels = [rattler.Channel(conda_channel(CHANNEL))]
    return rattler.Gateway(cache_dir=cache_folder("rattler")), channels, subdirs


async def _offered(requests: Sequence[str], recursive: bool) -> list[rattler.RepoDataRecord]:
    gateway, channels, subdirs = _gateway()
    groups = await gateway.query(channels, subdirs, requests, recursive=recursive)
    return [record for group in groups for record in group]


async def _solve(requests: Sequence[str], keep: set[str]) -> list[rattler.RepoDataRecord]:
    offered = await _offered(requests, recursive=True) if keep else []
    gateway, channels, subdirs = _gateway()
    return await rattler.solve(
        channels,
        requests,
        gateway=gateway,
        platforms=subdirs,
        locked_packages=[record for record in offered if _sha256(record) in keep],
        virtual_packages=[
            rattler.GenericVirtualPackage(
                rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
            )
            for name, version in _SYSTEM.items()
        ],
    )


def _sha256(record: rattler.RepoDataRecord) -> str:
    return (record.sha256 or b"").hex()


def _package(record: rattler.RepoDataRecord) -> CondaPackage:
    if not record.sha256 or record.size is None:
        problem = f"The index gives no sha256 or size for {record.file_name}."
        raise ToolFailed.of("download-failed", problem, "Choose another mirror (docs/mirrors.md).")
    return CondaPackage(
        name=record.name.normalized,
        version=str(record.version),
        file=record.file_name,
        size=record.size,
        sha256=_sha256(record),
        channel=CHANNEL,
        subdir=record.subdir,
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
