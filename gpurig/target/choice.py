"""Chooses a target from the flags, and opens it: an image, a host, or this machine."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from gpurig.findings import BadInput
from gpurig.image.archive import checked_archive, names_an_archive
from gpurig.image.engine import Engine
from gpurig.paths import user_path
from gpurig.progress import Progress
from gpurig.sandbox.machine import CHROOT, Machine
from gpurig.spec.load import load_spec
from gpurig.spec.locate import locate_spec
from gpurig.spec.project import default_tag
from gpurig.target.base import Target
from gpurig.target.chroot import chroot_target
from gpurig.target.container import container_target
from gpurig.target.local import LocalTarget
from gpurig.target.ssh import ssh_target


@dataclass(frozen=True)
class TargetChoice:
    """A target that is not open yet. With neither an image nor a host, it is this machine."""

    image: str | None = None
    host: str | None = None
    key: str | None = None

    def __str__(self) -> str:
        return self.image or self.host or "this machine"

    @contextmanager
    def opened(
        self, progress: Progress, sandbox: str | None = None, extra_seconds: int = 0
    ) -> Iterator[Target]:
        """Yield the running target. `extra_seconds` extends a container's life for long work."""
        if self.image is not None:
            with _image_target(self.image, progress, sandbox, extra_seconds) as target:
                yield target
        elif self.host is not None:
            yield ssh_target(self.host, user_path(self.key) if self.key else None)
        else:
            yield LocalTarget()


def chosen_target(
    image: str | None, host: str | None, key: str | None, local: bool, spec: str | None = None
) -> TargetChoice:
    """Return the target that the flags name, or the spec's image if they name none."""
    if (image is not None) + (host is not None) + local > 1 or (key and host is None):
        problem = "There is one target: --image, --host or --local."
        raise BadInput.of("bad-flag", problem, "Give one. --key goes with --host.")
    if image is None and host is None and not local:
        image = default_tag(locate_spec(spec))
    return TargetChoice(image, host, key)


def chosen_image(image: str | None, spec: str | None) -> str:
    """Return the image that was named, or else the default tag of the spec's image."""
    return image or default_tag(locate_spec(spec))


def chosen_prefix(spec: str | None) -> str | None:
    """Return the folder that the spec is installed in on a host, if the spec sets one."""
    return load_spec(locate_spec(spec)).prefix


@contextmanager
def _image_target(
    tag_or_archive: str, progress: Progress, sandbox: str | None, seconds: int
) -> Iterator[Target]:
    machine, path = Machine(sandbox, progress), Path(tag_or_archive)
    if names_an_archive(tag_or_archive):
        with _archive_target(path, machine, seconds) as target:
            yield target
        return
    if sandbox == CHROOT:
        problem = f"A chroot cannot verify {tag_or_archive}, which only Docker can open."
        raise BadInput.of("bad-flag", problem, "Give --image an archive, or leave out --sandbox.")
    engine = Engine()
    engine.require(tag_or_archive)
    with container_target(engine, tag_or_archive, seconds) as target:
        yield target


@contextmanager
def _archive_target(path: Path, machine: Machine, seconds: int) -> Iterator[Target]:
    with checked_archive(path) as image:
        if machine.uses_chroot or machine.engine is None:
            with chroot_target(image) as chroot:
                yield chroot
        else:
            engine = machine.engine
            with engine.loaded(image) as tag, container_target(engine, tag, seconds) as container:
                yield container
