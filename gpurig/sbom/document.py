"""Describes pinned files as CycloneDX components."""

import re
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path, PurePosixPath

from cyclonedx import spdx
from cyclonedx.model import HashAlgorithm, HashType, Property
from cyclonedx.model.bom import Bom, BomMetaData
from cyclonedx.model.component import Component, ComponentScope, ComponentType
from cyclonedx.model.license import DisjunctiveLicense, License, LicenseExpression
from cyclonedx.model.tool import ToolRepository
from cyclonedx.output.json import JsonV1Dot6
from debian.debfile import DebFile
from debian.debian_support import Version
from packageurl import PackageURL

from gpurig.image.oci import digest_of
from gpurig.lock.file import lock_bytes
from gpurig.lock.model import (
    Archive,
    Base,
    CondaPackage,
    Deb,
    Installer,
    Lock,
    Package,
    Source,
    Wheel,
)
from gpurig.sbom.licences import (
    UNREADABLE,
    conda_licences,
    deb_licences,
    sdist_licences,
    wheel_licences,
)
from gpurig.spec.addresses import is_address, split_ref
from gpurig.store.store import Store

Pin = Package | Installer
_NVIDIA_LICENCE = "NVIDIA CUDA Toolkit End User License Agreement"


def components(lock: Lock, store: Store) -> list[Component]:
    """Return a component for each file that the lock pins. The files must be in the store."""
    uses: dict[str | None, tuple[Pin, list[str]]] = {}
    for kind, pin in lock.pins():
        uses.setdefault(pin.sha256, (pin, []))[1].append(kind)
    debs = {pin.name: store.path(pin) for pin, _ in uses.values() if isinstance(pin, Deb)}
    return [
        _component(
            pin,
            kinds,
            _declared_licences(pin, store, debs),
            _is_installed(kinds, lock),
            _source_package(pin, store),
        )
        for pin, kinds in uses.values()
    ]


def document(name: str, lock: Lock, parts: Sequence[Component]) -> bytes:
    """Return the bill of materials as JSON. One lock and gpurig release give the same bytes."""
    digest = digest_of(lock_bytes(lock))
    image = Component(
        name=name,
        version=digest.removeprefix("sha256:")[:12],
        type=ComponentType.CONTAINER,
        bom_ref="image",
        properties=[Property(name="gpurig:lock", value=digest)],
    )
    # Vulnerability scanners need the Debian release to match a .deb with its advisories.
    system = Component(
        name="debian", version="12", type=ComponentType.OPERATING_SYSTEM, bom_ref="debian"
    )
    contents = [*parts] if lock.base and not lock.base.is_debian_12 else [system, *parts]
    tool = Component(name="gpurig", version=version("gpurig"), type=ComponentType.APPLICATION)
    bom = Bom(
        serial_number=uuid.uuid5(uuid.NAMESPACE_URL, f"gpurig:{tool.version}:{name}:{digest}"),
        metadata=BomMetaData(
            component=image,
            tools=ToolRepository(components=[tool]),
            timestamp=max(lock.debian.dates.values()),
        ),
        components=contents,
    )
    bom.register_dependency(image, contents)
    return JsonV1Dot6(bom).output_as_string(indent=2).encode() + b"\n"


def _component(
    pin: Pin, kinds: list[str], licences: list[str], installed: bool, source: tuple[str, str] | None
) -> Component:
    sha256 = pin.pinned.sha256 if isinstance(pin, Installer) else pin.sha256
    purl = _purl(pin, sha256, source)
    return Component(
        name=purl.name,
        version=pin.version,
        type=ComponentType.CONTAINER if isinstance(pin, Base) else ComponentType.LIBRARY,
        purl=purl,
        bom_ref=f"sha256:{sha256}",
        hashes=[HashType(alg=HashAlgorithm.SHA_256, content=sha256)],
        licenses=_licences(licences),
        scope=ComponentScope.REQUIRED if installed else ComponentScope.EXCLUDED,
        properties=[
            Property(name="gpurig:file", value=PurePosixPath(pin.file).name),
            *(Property(name="gpurig:kind", value=kind) for kind in kinds),
            *(_trivy_properties(*source) if source else ()),
        ],
    )


def _source_package(pin: Pin, store: Store) -> tuple[str, str] | None:
    """Return the name and version of a .deb's source, under which Debian files its advisories."""
    if not isinstance(pin, Deb):
        return None
    name, version = pin.name, ""
    with suppress(*UNREADABLE), DebFile(str(store.path(pin))) as package:
        name, _, version = package.debcontrol().get("Source", name).partition(" ")
    return name, version.strip("() ") or pin.version


def _trivy_properties(name: str, full_version: str) -> Iterator[Property]:
    parts = Version(full_version)
    values = {"Name": name, "Epoch": parts.epoch, "Version": parts.upstream_version}
    for key, value in (values | {"Release": parts.debian_revision}).items():
        if value:
            yield Property(name=f"aquasecurity:trivy:Src{key}", value=value)


def _is_installed(kinds: list[str], lock: Lock) -> bool:
    """Return whether a pinned file ends up in the image, rather than only serving the build."""
    tools = [] if lock.debian_toolkit else ["toolkit-deb"]
    return any(kind not in tools and not kind.startswith("build-") for kind in kinds)


def _purl(pin: Pin, sha256: str, source: tuple[str, str] | None) -> PackageURL:
    file = PurePosixPath(pin.file).name
    if isinstance(pin, Deb):
        details = {"arch": file.removesuffix(".deb").rpartition("_")[2], "distro": "debian-12"}
        if source and source != (pin.name, pin.version):  # Grype reads this qualifier.
            details["upstream"] = source[0] if source[1] == pin.version else "@".join(source)
        return PackageURL("deb", "debian", pin.name, pin.version, details)
    if isinstance(pin, CondaPackage):
        build, _, kind = re.sub(r"\.(conda|tar\.bz2)$", r"/\1", file).partition("/")
        details = {"build": build.rpartition("-")[2], "type": kind}
        details |= {"channel": pin.channel, "subdir": pin.subdir}
        return PackageURL("conda", None, pin.name, pin.version, details)
    # A package from any other origin is not PyPI's package of that name, so it gets a generic URL.
    if isinstance(pin, Wheel | Source) and pin.origin is None:
        return PackageURL("pypi", None, pin.name, pin.version, {"file_name": file})
    details = {"checksum": f"sha256:{sha256}"}
    if isinstance(pin, Archive) and pin.origin and is_address(pin.origin):
        if pin.commit:
            details["vcs_url"] = f"{split_ref(pin.origin)[0]}@{pin.commit}"
        else:
            details["download_url"] = pin.origin
    owner, name = ("nvidia", "cuda-toolkit") if isinstance(pin, Installer) else (None, pin.name)
    return PackageURL("generic", owner, name, pin.version, details)


def _declared_licences(pin: Pin, store: Store, debs: Mapping[str, Path]) -> list[str]:
    """Return the licences that a pinned file declares, or none if the file cannot be read."""
    if isinstance(pin, Installer):
        return [_NVIDIA_LICENCE]
    with suppress(*UNREADABLE):
        if isinstance(pin, Deb):
            return deb_licences(pin.name, debs)
        if isinstance(pin, CondaPackage):
            return conda_licences(store.path(pin))
        if isinstance(pin, Wheel):
            return wheel_licences(store.path(pin))
        if isinstance(pin, Source):
            return sdist_licences(store.path(pin))
    return []


def _licences(names: Sequence[str]) -> Iterator[License]:
    """Yield licences as CycloneDX objects. Its schema allows an expression only as the sole one."""
    for name in names:
        if known := spdx.fixup_id(name):
            yield DisjunctiveLicense(id=known)
        elif len(names) == 1 and spdx.is_expression(name):
            yield LicenseExpression(name)
        else:
            yield DisjunctiveLicense(name=name)
