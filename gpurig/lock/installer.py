"""Pins NVIDIA's installer, and says where it can be downloaded."""

import os
import posixpath
from pathlib import Path

from gpurig.findings import BadInput
from gpurig.lock.model import Installer
from gpurig.spec.model import Spec
from gpurig.store.store import Store, download_failed, file_sha256
from gpurig.toolkits import INSTALLERS


def pin_installer(spec: Spec, local: Path | None, earlier: Installer | None) -> Installer | None:
    """It downloads nothing, so a hash that is not published stays open."""
    if spec.toolkit not in INSTALLERS:
        return None
    published = INSTALLERS[spec.toolkit].find(spec.cuda)
    assert published, "check refuses this spec"
    pin = Installer(
        name=spec.toolkit,
        version=published.version,
        file=posixpath.basename(published.path),
        size=None,
        sha256=spec.installer_sha256 or published.sha256,
    )
    if earlier and earlier.file == pin.file and pin.sha256 in (None, earlier.sha256):
        pin = earlier
    if local is None:
        return pin
    require_installer(pin, local, found := file_sha256(local))
    return pin.model_copy(update={"sha256": found, "size": local.stat().st_size})


def require_installer(pin: Installer, local: Path, sha256: str) -> None:
    if pin.sha256 not in (None, sha256):
        raise BadInput.of(
            "bad-installer",
            f"{local} is not {pin.file}: its sha256 is {sha256}, not {pin.sha256}.",
            "Download it again. If you mean to use this very file, give its hash as "
            "installer_sha256 in the spec.",
        )
    if file_type := _wrong_type(pin, local):
        remedy = f"Give installer the file {pin.file}."
        raise BadInput.of("bad-installer", f"{local} is not a {file_type}.", remedy)


def with_first_download(pin: Installer, store: Store) -> Installer:
    """Downloads an installer whose hash is open, and closes it."""
    address = installer_address(pin)
    sha256, size = store.adopt(pin.file, address, None)
    recorded = pin.model_copy(update={"sha256": sha256, "size": size})
    if file_type := _wrong_type(pin, store.path(recorded.pinned)):  # Such as a proxy's login page.
        raise download_failed(pin.file, [f"{address}: it sent something that is not a {file_type}"])
    return recorded


def installer_address(pin: Installer) -> str:
    published = INSTALLERS[pin.name].find(pin.version)
    if published is None:
        raise download_failed(pin.file, ["gpurig knows no address for it."])
    site = os.environ.get("GPURIG_NVIDIA_MIRROR") or published.site
    return f"{site.rstrip('/')}/{published.path}"


def _wrong_type(pin: Installer, path: Path) -> str | None:
    """What the installer's file should be, such as ".deb", if the file at `path` is not that."""
    source = INSTALLERS[pin.name]
    with path.open("rb") as file:
        return None if file.read(len(source.magic)) == source.magic else source.file_type
