"""Pins a spec's `base`, and keeps it in the store as one archive."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from docker.errors import ImageNotFound

from gpurig.findings import BadInput
from gpurig.image.archive import open_archive, write_archive
from gpurig.image.base_image import merged_entries, text_of
from gpurig.image.engine import Engine, engine_errors
from gpurig.image.oci import Image
from gpurig.lock.model import Base
from gpurig.lock.sources.archives import store_file
from gpurig.spec.load import path_in_spec
from gpurig.spec.model import IMAGE_PREFIX
from gpurig.store.cache import scratch
from gpurig.store.store import Store

_MOST_LAYERS = 40


def pin_base(typed: str, folder: Path, store: Store, earlier: Base | None = None) -> Base:
    """Put the base image into the store, and return its pin.

    With `earlier`, the image of that pin is fetched, and not whatever its tag names today.
    """
    store.progress.say(f"Reading the base {typed}")
    with scratch() as work, _saved(typed, folder, earlier, work) as (image, reference):
        is_debian_12 = _check_base(typed, image)
        # The archive is rewritten, because each engine saves one image as different bytes.
        write_archive(image, "base:base", work / "base.tar")
        name = Path(typed.partition("@")[0]).name.partition(":")[0].removesuffix(".tar")
        pin = store_file(work / "base.tar", name, typed, store)
        return Base(
            **dict(pin.model_copy(update={"version": image.id})),
            layers=tuple(layer.digest.removeprefix("sha256:") for layer in image.layers),
            reference=reference,
            is_debian_12=is_debian_12,
            env=tuple(f"{name}={value}" for name, value in image.environment.items()),
        )


@contextmanager
def _saved(
    typed: str, folder: Path, earlier: Base | None, work: Path
) -> Iterator[tuple[Image, str | None]]:
    """Open the image from a .tar or from the engine, with its registry reference if it has one."""
    path, reference = path_in_spec(typed, folder), None
    if not typed.endswith(".tar"):
        path = work / "saved.tar"
        reference = _save(typed, earlier, path)
    with open_archive(path) as image:
        yield image, reference


def _save(typed: str, earlier: Base | None, path: Path) -> str | None:
    """Save the engine's image to `path`, and return its NAME@DIGEST if a registry serves it."""
    client = Engine().client
    wanted = (earlier and earlier.reference) or typed
    with engine_errors(f"getting the base {wanted}"):
        # NAME@DIGEST can also give the ID of an image that no registry has.
        for name in filter(
            None, [earlier.version if earlier else None, wanted, wanted.partition("@")[2]]
        ):
            try:
                image = client.images.get(name)
                break
            except ImageNotFound:
                continue
        else:
            image = client.images.pull(wanted)
        with path.open("wb") as file:
            file.writelines(image.save())
    return typed if "@" in typed else min(image.attrs.get("RepoDigests") or (), default=None)


def _check_base(typed: str, image: Image) -> bool:
    """Refuse an image that cannot hold the environment, and return whether it is Debian 12."""
    config = json.loads(image.config)
    with merged_entries(image.layers) as files:
        faults = {
            "is not for x86-64 Linux": (config["os"], config["architecture"]) != ("linux", "amd64"),
            f"has over {_MOST_LAYERS} layers": len(image.layers) > _MOST_LAYERS,
            "has a damaged layer": not all(layer.is_intact() for layer in image.layers),
            "has no glibc": not any(path.endswith("/libc.so.6") for path in files),
            "has no bash": not {"bin/bash", "usr/bin/bash"} & files.keys(),
            f"already holds {IMAGE_PREFIX}": f"{IMAGE_PREFIX.lstrip('/')}/bin/python" in files,
        }
        release = text_of(files.get("usr/lib/os-release")).splitlines()
    if fault := next((fault for fault, applies in faults.items() if applies), None):
        remedy = (
            "Use a system such as Debian or Ubuntu. To add to an image of gpurig's, use extends."
        )
        raise BadInput.of("bad-base", f"The base {typed} {fault}.", remedy)
    return {"ID=debian", 'VERSION_ID="12"'} <= set(release)
