"""Pins NVIDIA's toolkit installer, checks copies of it, and finds its download address."""

import os
import posixpath
from pathlib import Path

from gpurig.findings import BadInput
from gpurig.lock.model import Installer
from gpurig.spec.model import Spec
from gpurig.store.store import Store, download_failed, file_sha256
from gpurig.toolkits import INSTALLERS


def pin_installer(spec: Spec, local: Path | None, earlier: Installer | None) -> Installer | None:
    """Return the pin of the spec's installer, or None if its toolkit does not come from one.

    Nothing is downloaded. The hash comes from the spec, NVIDIA's published hashes, the earlier pin
    or the user's `local` copy. If none of these has it, it is None until the first download.
    """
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
    require_installer(pin, local, sha256 := file_sha256(local))
    return pin.model_copy(update={"sha256": sha256, "size": local.stat().st_size})


def require_installer(pin: Installer, local: Path, sha256: str) -> None:
    """Fail unless the file `local`, whose hash is `sha256`, fits the pin's hash and file type."""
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
    """Download an installer whose hash is not known yet, and return its pin with hash and size."""
    address = installer_address(pin)
    sha256, size = store.adopt(pin.file, address, None)
    recorded = pin.model_copy(update={"sha256": sha256, "size": size})
    # With no hash to compare, only the file type can reveal a proxy's login page or the like.
    if file_type := _wrong_type(pin, store.path(recorded.pinned)):
        raise download_failed(pin.file, [f"{address}: it sent something that is not a {file_type}"])
    return recorded


def installer_address(pin: Installer) -> str:
    """Return the installer's URL on GPURIG_NVIDIA_MIRROR, or else on NVIDIA's site."""
    published = INSTALLERS[pin.name].find(pin.version)
    if published is None:
        raise download_failed(pin.file, ["gpurig knows no address for it."])
    site = os.environ.get("GPURIG_NVIDIA_MIRROR") or published.site
    return f"{site.rstrip('/')}/{published.path}"


def _wrong_type(pin: Installer, path: Path) -> str | None:
    """Return the expected type, such as ".deb", if the file at `path` is of another. Else None."""
    source = INSTALLERS[pin.name]
    with path.open("rb") as file:
        return None if file.read(len(source.magic)) == source.magic else source.file_type
