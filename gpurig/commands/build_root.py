"""`build-root`: builds a spec's image as root, without Docker, and unpacks it into a folder."""

import os
from pathlib import Path

from gpurig.findings import BadInput
from gpurig.image.dockerfile import require_agreement
from gpurig.image.oci import Image
from gpurig.layers.assemble import assemble_image
from gpurig.layers.environment import environment
from gpurig.layers.lock_sandbox import LockSandbox
from gpurig.lock.update import prepare_store, update_lock
from gpurig.progress import Progress
from gpurig.sandbox.chroot import unpack_layers
from gpurig.sandbox.machine import CHROOT, Machine
from gpurig.spec.project import Project
from gpurig.store.store import Store


def build_root(
    project: Project, folder: Path, dockerfile: Path | None, progress: Progress
) -> Image:
    """Write the image's files to a new folder. The `dockerfile`'s ENV must agree with the lock."""
    if folder.exists() or not folder.absolute().parent.is_dir():
        problem = f"{folder} must not exist yet, and the folder above it must."
        raise BadInput.of("bad-flag", problem, "Give --output another path.")
    machine, store = Machine(CHROOT, progress), Store(progress)
    _ = machine.sandbox  # Fails early unless run as root, which setting file owners needs.
    locked = update_lock(project, store, LockSandbox(store, machine))
    if dockerfile:
        spec = os.environ.get("SPEC", str(project.spec_path))
        require_agreement(dockerfile, spec, environment(locked.lock), os.environ)
    locked = prepare_store(project, locked, store)
    image = assemble_image(locked.lock, project.dotfiles, store, lambda: machine.sandbox)
    progress.say(f"Writing {folder}")
    unpack_layers(image.layers, folder)
    return image
