"""Pins a spec's `base`, and keeps it in the store as one archive."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from docker import DockerClient
from docker.auth import resolve_repository_name
from docker.errors import DockerException, ImageNotFound
from docker.models.images import Image as EngineImage
from docker.utils import parse_repository_tag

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
    with scratch() as work, _opened(typed, folder, earlier) as (image, reference):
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
def _opened(typed: str, folder: Path, earlier: Base | None) -> Iterator[tuple[Image, str | None]]:
    """Open the image from a .tar or from the engine, with its NAME@DIGEST if a registry has it."""
    if typed.endswith(".tar"):
        with open_archive(path_in_spec(typed, folder)) as image:
            yield image, None
        return
    engine, wanted = Engine(), (earlier and earlier.reference) or typed
    # NAME@DIGEST can also give the ID of an image that no registry has.
    names = filter(None, [earlier.version if earlier else None, wanted, wanted.partition("@")[2]])
    with engine_errors(f"getting the base {wanted}"):
        found = _first_present(engine.client, names) or _pull(engine.client, wanted)
    # The engine also lists each other repository that the image was ever pushed to.
    same = (it for it in found.attrs.get("RepoDigests") or () if _name(it) == _name(typed))
    with engine.saved(str(found.id)) as image:
        yield image, typed if "@" in typed else min(same, default=None)


def _first_present(client: DockerClient, names: Iterable[str]) -> EngineImage | None:
    for name in names:
        with suppress(ImageNotFound):
            return client.images.get(name)
    return None


def _pull(client: DockerClient, name: str) -> EngineImage:
    """`images.pull` would drop the reason for a failure, and only say that no image is there."""
    for message in client.api.pull(name, stream=True, decode=True):
        if error := message.get("error") or message.get("errorDetail", {}).get("message"):
            raise DockerException(error)
    return client.images.get(name)


def _name(reference: str) -> tuple[str, str]:
    """Return the registry and the repository of a reference, however it spells them."""
    registry, repository = resolve_repository_name(parse_repository_tag(reference)[0])
    return registry, repository.removeprefix("library/")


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
