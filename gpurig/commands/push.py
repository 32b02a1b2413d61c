"""`push`: sends an image, from Docker or from an archive, to a registry."""

from gpurig.findings import BadInput
from gpurig.image.archive import checked_archive, names_an_archive
from gpurig.image.direct_push import open_repository, push_directly
from gpurig.image.engine import Engine
from gpurig.image.oci import full_tag
from gpurig.image.registry import Pushed, push
from gpurig.paths import user_path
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
    push_from = _push_archive if names_an_archive(image) else _push_from_engine
    pushed = push_from(image, name, progress)
    progress.say(f"Sent {pushed.sent} layer(s); the registry had {pushed.skipped}")
    return pushed


def _push_archive(path: str, name: str, progress: Progress) -> Pushed:
    with checked_archive(user_path(path)) as image:
        progress.say(f"Pushing {path} to {name}")
        if repository := open_repository(name):
            return push_directly(repository, image, name, progress)
        engine = Engine()
        with engine.loaded(image) as tag:
            return push(engine, tag, name, progress)


def _push_from_engine(tag: str, name: str, progress: Progress) -> Pushed:
    engine = Engine()
    engine.require(tag)
    progress.say(f"Pushing {tag} to {name}")
    # An engine on another machine may see another registry under the same name.
    if engine.is_local and (repository := open_repository(name)):
        with engine.saved(tag) as image:
            return push_directly(repository, image, name, progress)
    return push(engine, tag, name, progress)
