"""Resolves conda packages with py-rattler, and finds the Python packages that they install.

rattler is slow to import and most builds need no conda solver, so each function imports it itself.
"""

from __future__ import annotations

import asyncio
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import TYPE_CHECKING, Literal
from urllib.parse import quote

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from gpurig.credentials import redact
from gpurig.findings import BadInput, ToolFailed
from gpurig.lock.metadata import Metadata
from gpurig.lock.mirrors import conda_channel
from gpurig.lock.model import CondaLock, CondaPackage
from gpurig.store.cache import atomic_write, cache_folder, scratch
from gpurig.store.http import ca_bundle
from gpurig.store.store import Store
from gpurig.toolkits.conda import DRIVER_STUB
from gpurig.versions import series

if TYPE_CHECKING:
    import rattler

CHANNEL = "conda-forge"
# The system that packages are resolved for. It is fixed, so that a lock does not depend on the
# machine that wrote it. Its glibc is older than the image's, to keep the packages usable on older
# systems.
_VIRTUAL_PACKAGES = {"__glibc": "2.28", "__linux": "4.4", "__unix": "0"}
# cudatoolkit has no libcuda stub to link against, and conda-forge's stubs start at 12.0. The
# driver's symbols are unversioned, so a program linked against this stub runs on older drivers too.
_STUB_RELEASE = "12"

# Captures the name and the version in the path of a .dist-info or .egg-info.
_PYTHON_METADATA_PATH = re.compile(
    r"(?:lib/[^/]+/)?site-packages/([^/-]+)-([^/-]+?)(?:-py[^/]*)?\.(?:dist|egg)-info"
)


def solve_conda(
    requests: tuple[str, ...],
    keep: Sequence[CondaPackage],
    limits: Sequence[str] = (),
    driver: str | None = None,
) -> CondaLock:
    """Resolve `requests`, preferring the earlier pins in `keep`.

    `limits` are further match specs that the solution must satisfy. They are not recorded among the
    lock's requests. `driver` is the CUDA version of a driver to assume, if any.
    """
    system = _VIRTUAL_PACKAGES | ({"__cuda": driver} if driver else {})
    hashes = {it.sha256 for it in keep}
    with _translated_errors([*requests, *limits]):
        records = asyncio.run(_solve(_gateway(), [*requests, *limits], hashes, system))
    return _conda_lock(requests, map(_pin, records))


def lowest_versions(requests: Sequence[str], driver: str) -> dict[str, str]:
    """Return each package's version in the solution that keeps the requested ones lowest."""
    system = _VIRTUAL_PACKAGES | {"__cuda": driver}
    with _translated_errors(requests):
        gateway = _shared_gateway(conda_channel(CHANNEL))
        records = asyncio.run(_solve(gateway, requests, set(), system, "lowest-direct"))
    return {it.name.normalized: str(it.version) for it in records}


def with_driver_stub(
    solved: CondaLock, keep: Sequence[CondaPackage], name: str = DRIVER_STUB
) -> CondaLock:
    """Add a stub's package to a solution that lacks it, preferring one that is in `keep`.

    The stub is not resolved with the other packages, because its metadata rules out older toolkits
    although its one file works with them.
    """
    if any(package.name == name for package in solved.packages):
        return solved
    request = f"{name} {_STUB_RELEASE}.*"
    with _translated_errors([request]):
        stubs = asyncio.run(_query(_gateway(), [request], recursive=False))
    if not stubs:
        problem = f"This mirror of {CHANNEL} lacks {request}."
        raise ToolFailed.of("download-failed", problem, "Choose a full mirror (docs/clusters.md).")
    hashes = {package.sha256 for package in keep}
    oldest = series(str(min(record.version for record in stubs)))
    stubs = [it for it in stubs if _sha256(it) in hashes or series(str(it.version)) == oldest]
    stub = max(stubs, key=lambda r: (_sha256(r) in hashes, r.version, r.build_number, r.file_name))
    return _conda_lock(solved.requests, [*solved.packages, _pin(stub)])


def versions_as_of(requests: Sequence[str], day: str) -> list[str]:
    """Return match specs that cap each requested package at its newest version on `day`.

    Only the version is capped, because later builds of that version suit newer Pythons and
    libraries. A package that had no release by that day gets no cap.
    """
    limits, gateway = [], _gateway()
    for request in requests:
        with _translated_errors([request]):
            records = asyncio.run(_query(gateway, [request], recursive=False))
        old = [it for it in records if not it.timestamp or it.timestamp.date().isoformat() <= day]
        if newest := max(old, key=lambda record: record.version, default=None):
            limits.append(f"{newest.name.normalized} <={newest.version}")
    return limits


def depends_on_python(names: Sequence[str]) -> dict[str, bool]:
    """Return whether the newest version of each named package depends on Python.

    Names that the channel lacks are left out of the result.
    """
    with _translated_errors(names):
        records = asyncio.run(_query(_gateway(), names, recursive=False)) if names else []
    newest = {it.name.normalized: it for it in sorted(records, key=lambda record: record.version)}
    return {name: any(it.split()[0] == "python" for it in r.depends) for name, r in newest.items()}


def dependencies_of(packages: Sequence[CondaPackage]) -> dict[str, Sequence[str]]:
    """Return the match specs on which each pinned package depends, as the index gives them."""
    names, hashes = [it.name for it in packages], {it.sha256 for it in packages}
    with _translated_errors(names):
        records = asyncio.run(_query(_gateway(), names, recursive=False))
    return {it.name.normalized: it.depends for it in records if _sha256(it) in hashes}


def python_packages(packages: Sequence[CondaPackage], store: Store) -> list[Metadata]:
    """Download conda packages, and return the names and versions of the Python packages in them.

    Their dependencies are left out, because the conda solver has already satisfied them.
    """
    store.ensure(packages, lambda missing: {it.sha256: [conda_address(it)] for it in missing})
    versions = {}
    for package in packages:
        for match in filter(
            None, map(_PYTHON_METADATA_PATH.match, _metadata_paths(package, store))
        ):
            try:
                versions[canonicalize_name(match[1])] = str(Version(match[2]))
            except InvalidVersion:
                continue
    return [Metadata(name, version) for name, version in sorted(versions.items())]


def _metadata_paths(package: CondaPackage, store: Store) -> list[str]:
    """These are cached, because listing a .tar.bz2 means unpacking all of it."""
    saved = cache_folder("rattler") / f"{package.sha256}.paths.json"
    with suppress(OSError, ValueError):
        return list(json.loads(saved.read_bytes()))
    paths = list(filter(_PYTHON_METADATA_PATH.match, asyncio.run(_file_list(package, store))))
    with atomic_write(saved) as file:
        file.write(json.dumps(paths).encode())
    return paths


def conda_address(package: CondaPackage) -> str:
    return f"{conda_channel(package.channel)}/{package.subdir}/{quote(package.file)}"


@contextmanager
def _translated_errors(requests: Sequence[str]) -> Iterator[None]:
    """Turn rattler's exceptions into gpurig's errors, each with a remedy."""
    from rattler import exceptions

    try:
        yield
    except (exceptions.SolverError, exceptions.InvalidMatchSpecError) as error:
        problem = f"{CHANNEL} cannot supply {', '.join(requests)}:\n{str(error).strip()}"
        remedy = "Change cuda, python, cudnn, nccl or conda in the spec."
        raise BadInput.of("unsolvable", problem, remedy) from None
    except (exceptions.GatewayError, exceptions.InvalidChannelError) as error:
        problem = redact(f"Could not read the index of {conda_channel(CHANNEL)}: {error}")
        remedy = "Check the network, or choose another mirror (docs/clusters.md)."
        raise ToolFailed.of("download-failed", problem, remedy) from None


def _gateway() -> rattler.Gateway:
    """Return a client of the index. It keeps what it has parsed, which takes seconds."""
    import rattler

    if trusted := ca_bundle():
        os.environ["SSL_CERT_FILE"] = trusted  # The one such variable that rattler reads.
    return rattler.Gateway(cache_folder("rattler"), client=rattler.Client.default_client())


@cache
def _shared_gateway(address: str) -> rattler.Gateway:
    """Return one client for each mirror, for a search that solves many times."""
    return _gateway()


def _sources() -> tuple[list[rattler.Channel], list[rattler.Subdir]]:
    import rattler

    subdirs = [rattler.Subdir("linux-64"), rattler.Subdir("noarch")]
    return [rattler.Channel(conda_channel(CHANNEL))], subdirs


async def _query(
    gateway: rattler.Gateway, requests: Sequence[str], recursive: bool
) -> list[rattler.RepoDataRecord]:
    """Return the index records that match, and with `recursive` those of their dependencies."""
    groups = await gateway.query(*_sources(), requests, recursive=recursive)
    return [record for group in groups for record in group]


async def _solve(
    gateway: rattler.Gateway,
    requests: Sequence[str],
    keep: set[str],
    system: dict[str, str],
    strategy: Literal["highest", "lowest-direct"] = "highest",
) -> list[rattler.RepoDataRecord]:
    """Run the solver, preferring the packages whose sha256 is in `keep`."""
    import rattler

    records = await _query(gateway, requests, recursive=True) if keep else []
    channels, subdirs = _sources()
    return await rattler.solve(
        channels,
        requests,
        gateway=gateway,
        platforms=subdirs,
        strategy=strategy,
        locked_packages=[record for record in records if _sha256(record) in keep],
        virtual_packages=[
            rattler.GenericVirtualPackage(
                rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
            )
            for name, version in system.items()
        ],
    )


async def _file_list(package: CondaPackage, store: Store) -> list[str]:
    from rattler.package_streaming import PackageArchive

    with scratch() as folder:
        link = folder / package.file  # rattler tells the two archive formats apart by name.
        link.symlink_to(store.path(package))
        return [str(path) for path in await (await PackageArchive.from_path(link)).list_files()]


def _conda_lock(requests: tuple[str, ...], packages: Iterable[CondaPackage]) -> CondaLock:
    return CondaLock(requests=requests, packages=tuple(sorted(packages, key=lambda it: it.name)))


def _pin(record: rattler.RepoDataRecord) -> CondaPackage:
    if not record.sha256 or record.size is None:
        problem = f"The index gives no sha256 or size for {record.file_name}."
        raise ToolFailed.of("download-failed", problem, "Choose another mirror (docs/clusters.md).")
    return CondaPackage(
        name=record.name.normalized,
        version=str(record.version),
        file=record.file_name,
        size=record.size,
        sha256=_sha256(record),
        channel=CHANNEL,
        subdir=record.subdir,
    )


def _sha256(record: rattler.RepoDataRecord) -> str:
    return (record.sha256 or b"").hex()
