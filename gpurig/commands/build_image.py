"""Locks a spec, builds its image, delivers it and verifies it."""

import os
from contextlib import closing, nullcontext, suppress
from dataclasses import replace
from pathlib import Path

from gpurig.commands.build_request import BuildOptions, Built, BuiltLayer
from gpurig.commands.unchanged import remember
from gpurig.findings import BadInput
from gpurig.image.archive import write_archive
from gpurig.image.dockerfile import require_agreement
from gpurig.image.engine import Engine
from gpurig.image.oci import Image, full_tag
from gpurig.image.preloader import Preloader
from gpurig.layers.assemble import assemble_image
from gpurig.layers.build import OnLowest
from gpurig.layers.environment import environment
from gpurig.layers.lock_sandbox import LockSandbox
from gpurig.layers.plan import plan_layers
from gpurig.lock.file import parse_lock
from gpurig.lock.model import Lock
from gpurig.lock.update import LockResult, frozen_lock, prepare_store, update_lock
from gpurig.outputs import require_writable
from gpurig.progress import Progress
from gpurig.sandbox.chroot import unpack_layers
from gpurig.sandbox.machine import CHROOT, Machine
from gpurig.spec.project import Project, default_tag
from gpurig.store.store import Store
from gpurig.target.chroot import chroot_target
from gpurig.target.container import container_target


def build_image(project: Project, options: BuildOptions, progress: Progress) -> Built:
    tag = full_tag(options.tag or default_tag(project.spec_path))
    _check_outputs(options)
    lock = options.lock or frozen_lock(project, options.locked, options.offline)

    machine = Machine(options.sandbox, progress)
    # Asked now, so that a machine with no sandbox hears of it before anything is downloaded.
    engine = None if machine.uses_chroot and options.output else machine.engine
    archive = options.output
    if engine is None and archive is None:
        archive = Path(f"{tag.replace('/', '-').replace(':', '-')}.tar")
        require_writable(archive, "--output")

    store = Store(progress, options.offline)
    locked = (
        LockResult(lock, []) if lock else update_lock(project, store, LockSandbox(store, machine))
    )
    with closing(Preloader(engine)) if engine else nullcontext() as preloader:
        locked, image = _assemble(
            project, locked, store, machine, preloader.offer if preloader else None
        )
        if archive:
            progress.say(f"Writing {archive}")
            write_archive(image, tag, archive)
        if engine and preloader:
            progress.say(f"Loading {tag} into Docker")
            preloader.finish()
            engine.load(image, tag)

    layers = [BuiltLayer(name=it.name, digest=it.digest, size=it.size) for it in image.layers]
    built = Built(tag, image.id, layers, locked.findings, bool(engine), archive, locked.changes)
    if engine and project.is_on_disk:
        _remember(project, locked.lock, built, engine)
    if not options.verify:
        return built

    # Imported here because it brings in pytest.
    from gpurig.verify.run import verify_image

    progress.say(f"Verifying {tag}")
    with container_target(engine, tag) if engine else chroot_target(image) as target:
        return replace(built, report=verify_image(target, image, progress, options.junit))


def build_root(
    project: Project, folder: Path, dockerfile: Path | None, progress: Progress
) -> Image:
    """The image's files in a new folder."""
    if folder.exists() or not folder.absolute().parent.is_dir():
        problem = f"{folder} must not exist yet, and the folder above it must."
        raise BadInput.of("bad-flag", problem, "Give --output another path.")
    machine, store = Machine(CHROOT, progress), Store(progress)
    _ = machine.sandbox  # Only root can give the files their owners.
    locked = update_lock(project, store, LockSandbox(store, machine))
    if dockerfile:
        spec = os.environ.get("SPEC", str(project.spec_path))
        require_agreement(dockerfile, spec, environment(locked.lock), os.environ)
    _, image = _assemble(project, locked, store, machine)
    progress.say(f"Writing {folder}")
    unpack_layers(image.layers, folder)
    return image


def _assemble(
    project: Project,
    locked: LockResult,
    store: Store,
    machine: Machine,
    on_lowest: OnLowest | None = None,
) -> tuple[LockResult, Image]:
    locked = prepare_store(project, locked, store)
    return locked, assemble_image(
        locked.lock, project.dotfiles, store, lambda: machine.sandbox, on_lowest
    )


def _remember(project: Project, lock: Lock, built: Built, engine: Engine) -> None:
    """By the lock as it is saved, line ends and all, unless that has changed during the build."""
    with suppress(BadInput, OSError):  # The image is built, and a full disk must not deny it.
        saved = project.lock_path.read_bytes()
        if parse_lock(saved, str(project.lock_path)) == lock:
            remember(project, saved, [plan.key for plan in plan_layers(lock)], built, engine)


def _check_outputs(options: BuildOptions) -> None:
    if options.output:
        require_writable(options.output, "--output")
        if options.output.suffix != ".tar":  # A slip must not overwrite the spec or its lock.
            problem = f"--output writes an uncompressed tar, which {options.output} is not."
            raise BadInput.of("bad-flag", problem, "End the name with .tar.")
    if options.junit:
        require_writable(options.junit, "--junit")
        if not options.verify:
            problem = "--junit has nothing to report under --no-verify."
            raise BadInput.of("bad-flag", problem, "Leave out one of the two.")
