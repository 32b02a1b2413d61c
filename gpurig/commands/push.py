"""`push`: sends an image, from Docker or from an archive, to a registry."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gpurig.findings import BadInput
from gpurig.image.archive import checked_archive, names_an_archive
from gpurig.image.engine import Engine
from gpurig.image.oci import full_tag
from gpurig.image.registry import Pushed, push
from gpurig.progress import Progress
from gpurig.target.choice import chosen_image


def plan_push(image: str | None, spec: str | None, to: str | None) -> tuple[str, str]:
    """Return the image to send, by default the spec's, and its name in the registry."""
    image = chosen_image(image, spec)
    return image, destination(image, to)


def destination(image: str, to: str | None) -> str:
    """Return the name in the registry. One with no version takes the image's, and not :latest."""
    is_tag = not names_an_archive(image)
    given = to if to is not None else image if is_tag else ""
    if "://" in given:
        problem = "--to takes an image's name, not an address."
        raise BadInput.of("bad-flag", problem, "Write it like registry.example/team/env:v1.")
    # Docker would take a name without a slash for one of Docker Hub's official images.
    if "/" not in given:
        problem = f"{given or image!r} names no repository in a registry."
        raise BadInput.of("bad-flag", problem, "Add --to registry.example/team/env:v1.")
    name = full_tag(given)
    version = image.rpartition("/")[2].partition(":")[2]
    if name != given and is_tag and version and "sha256:" not in image:
        return full_tag(f"{given}:{version}")
    return name


def push_image(image: str, name: str, progress: Progress) -> Pushed:
    with _in_engine(image) as (engine, source):
        progress.say(f"Pushing {image} to {name}")
        pushed = push(engine, source, name, progress)
    progress.say(f"Sent {pushed.sent} layer(s); the registry had {pushed.skipped}")
    return pushed


@contextmanager
def _in_engine(image: str) -> Iterator[tuple[Engine, str]]:
    """Yield the engine and the image's tag in it. An archive is loaded only for that time."""
    if names_an_archive(image):
        with checked_archive(Path(image).expanduser()) as archived:
            engine = Engine()
            with engine.loaded(archived) as tag:
                yield engine, tag
    else:
        engine = Engine()
        engine.require(image)
        yield engine, image
