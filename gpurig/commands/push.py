"""Sends an image or an archive to a registry."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gpurig.findings import BadInput
from gpurig.image.archive import checked_archive, names_an_archive
from gpurig.image.engine import Engine
from gpurig.image.oci import full_tag
from gpurig.image.registry import Pushed, push
from gpurig.progress import Progress


def destination(image: str, to: str | None) -> str:
    """A name without a version takes the image's own, rather than becoming :latest."""
    is_tag = not names_an_archive(image)
    typed = to if to is not None else image if is_tag else ""
    if "://" in typed:
        problem = "--to takes an image's name, not an address."
        raise BadInput.of("bad-flag", problem, "Write it like registry.example/team/env:v1.")
    # Docker would take any other name for one of Docker Hub's official images.
    if "/" not in typed:
        problem = f"{typed or image!r} names no repository in a registry."
        raise BadInput.of("bad-flag", problem, "Add --to registry.example/team/env:v1.")
    name = full_tag(typed)
    version = image.rpartition("/")[2].partition(":")[2]
    if name != typed and is_tag and version and "sha256:" not in image:
        return full_tag(f"{typed}:{version}")
    return name


def push_image(image: str, name: str, progress: Progress) -> Pushed:
    with _in_engine(image) as (engine, source):
        progress.say(f"Pushing {image} to {name}")
        return push(engine, source, name, progress)


@contextmanager
def _in_engine(image: str) -> Iterator[tuple[Engine, str]]:
    if names_an_archive(image):
        with checked_archive(Path(image).expanduser()) as archived:
            engine = Engine()
            with engine.loaded(archived) as tag:
                yield engine, tag
    else:
        engine = Engine()
        engine.require(image)
        yield engine, image
