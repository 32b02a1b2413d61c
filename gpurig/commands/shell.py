"""`shell`: opens an image as the calling user, with their folders and GPUs."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence

from gpurig.findings import ToolFailed
from gpurig.image.engine import Engine, engine_errors
from gpurig.progress import Progress
from gpurig.target.container import ALL, available_gpus, gpu_options
from gpurig.target.shell import WORKSPACE, add_account, bind_mounts, caller, shared_memory_bytes


def open_shell(
    tag: str,
    progress: Progress,
    mounts: Sequence[str] = (),
    gpus: str | None = None,
    shm_size: str | None = None,
    command: str | None = None,
) -> int:
    """Run bash, or a command with bash, in a new container, and return its exit status."""
    binds = bind_mounts(mounts)
    shared_memory = shared_memory_bytes(shm_size)
    gpu_options(gpus or ALL)  # Refuses a bad choice before anything starts.
    engine = Engine()
    client = _client(engine)
    engine.require(tag)

    with engine_errors(f"starting {tag}"):
        options = gpu_options(available_gpus(engine, tag, gpus, progress), engine.is_podman)
        user = caller(engine)
        terminal = sys.stdin.isatty() and sys.stdout.isatty()
        variables = {"HOME": user.home, "USER": user.name} | options.pop("environment", {})
        with engine.container(
            tag,
            ["bash"] if command is None else ["bash", "-c", command],
            user=f"{user.uid}:{user.gid}",
            group_add=user.groups,
            environment=variables,
            working_dir=WORKSPACE,
            mounts=list(binds.values()),
            shm_size=shared_memory,
            stdin_open=True,
            tty=terminal,
            **options,
        ) as container:
            if user.uid:
                add_account(container, user, binds)
            attach = [*client, "start", "--attach", "--interactive", str(container.id)]
            return subprocess.run(attach).returncode


def _client(engine: Engine) -> list[str]:
    """Return the command that joins this terminal to a container of the engine."""
    if shutil.which("docker"):
        return ["docker"]
    if engine.is_podman and shutil.which("podman"):
        return ["podman", f"--url={os.environ.get('DOCKER_HOST') or 'unix:///var/run/docker.sock'}"]
    remedy = "Install it: `sudo apt-get install docker.io` on Debian or Ubuntu."
    raise ToolFailed.of("no-engine", "`gpurig shell` needs the docker command.", remedy)
