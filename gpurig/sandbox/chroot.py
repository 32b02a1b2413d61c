"""The sandbox as a chroot, for root on a machine with no Docker engine."""

import os
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from gpurig.findings import ToolFailed
from gpurig.image.entries import read_folder
from gpurig.image.oci import Layer
from gpurig.image.unpack import unpack
from gpurig.sandbox.base import HOSTNAME, Job, JobResult
from gpurig.store.cache import scratch

_SCRIPT = Path(__file__).with_name("enter_chroot.sh")
_UNSHARE = ["unshare", "--mount", "--net", "--uts", "--ipc", "--pid", "--fork", "--kill-child"]
_ENVIRONMENT = {"PATH": f"/usr/sbin:/usr/bin:/sbin:/bin:{os.environ.get('PATH', '')}"}


class ChrootSandbox:
    """Runs each job in a temporary folder into which the job's layers are unpacked."""

    def __init__(self) -> None:
        if os.geteuid() != 0:
            remedy = "Run as root, or use --sandbox docker."
            raise ToolFailed.of("needs-root", "The chroot sandbox needs root.", remedy)

    @contextmanager
    def run(self, job: Job) -> Iterator[JobResult]:
        with unpacked(job.layers_to_copy()) as root:
            unpack(job.input_entries(), root)
            process, output = run_in_chroot(root, job.command()), job.output or ""
            yield JobResult(process, lambda: read_folder(root / output, output))


@contextmanager
def unpacked(layers: Sequence[Layer]) -> Iterator[Path]:
    """Unpack the layers into a temporary folder, and yield the root of that file system."""
    # The root lies inside a private folder, to keep other users from the image's set-uid programs.
    with scratch() as folder:
        unpack_layers(layers, folder / "root")
        yield folder / "root"


def unpack_layers(layers: Sequence[Layer], root: Path) -> None:
    for layer in layers:
        with layer.entries() as entries:
            unpack(entries, root)


def run_in_chroot(
    root: Path, command: Sequence[str], user: int = 0
) -> subprocess.CompletedProcess[str]:
    """Run a command inside `root`, in new namespaces where this machine allows them."""
    prefix, mode = (_UNSHARE, "isolated") if can_isolate() else ([], "plain")
    return subprocess.run(
        [*prefix, "sh", str(_SCRIPT), mode, str(root), HOSTNAME, str(user), *command],
        env=_ENVIRONMENT,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )


@cache
def can_isolate() -> bool:
    """Return whether this process may make namespaces and mount, which most containers forbid."""
    trial = [*_UNSHARE, "sh", "-ec", "mount -t proc proc /proc; mount -t sysfs -o ro sysfs /sys"]
    try:
        return subprocess.run(trial, env=_ENVIRONMENT, capture_output=True).returncode == 0
    except OSError:
        return False
