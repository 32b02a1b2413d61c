"""The job that a sandbox runs, its result, and the interface of the container and the chroot."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from subprocess import CompletedProcess
from typing import Protocol

from gpurig.image.entries import Entry, file
from gpurig.image.oci import Layer
from gpurig.image.tars import EPOCH

INPUT_FOLDER = "gpurig-input"
HOSTNAME = "gpurig"
TIME_LIMIT_SECONDS = 3600
_ENVIRONMENT = {
    "PATH": "/usr/sbin:/usr/bin",
    "HOME": "/root",
    "LC_ALL": "C",
    "TZ": "UTC",
    "DEBIAN_FRONTEND": "noninteractive",
    "SOURCE_DATE_EPOCH": str(EPOCH),
    "PYTHONHASHSEED": "0",
}


@dataclass(frozen=True)
class Job:
    """A shell script to run on the file system `root`, with its inputs in /gpurig-input."""

    root: Layer
    script: Path
    inputs: Mapping[str, Path | bytes]
    arguments: Sequence[str] = ()
    above: Sequence[Layer] = ()  # Further layers, laid over the root.
    # The top-level folder to read back after the run. With None, all files are read back.
    output: str | None = None
    seconds: int = TIME_LIMIT_SECONDS
    # Whether /usr, /var and the inputs may be separate file systems, which can be faster. apt and
    # dpkg work with that.
    may_split: bool = False
    # Layers that, as an image, give the same files as `root` and `above`. A sandbox whose engine
    # holds them need not copy those.
    stack: Sequence[Layer] = ()
    # Gives layers to copy instead of `root` and `above`, where those may hold whiteouts. A copy
    # does not apply whiteouts.
    without_whiteouts: Callable[[], Sequence[Layer]] | None = None

    def layers_to_copy(self) -> Sequence[Layer]:
        """Return the layers that give the job's file system when unpacked over each other."""
        return self.without_whiteouts() if self.without_whiteouts else (self.root, *self.above)

    def input_entries(self) -> list[Entry]:
        """Return the entries that put the inputs and the script into the sandbox."""
        inputs = {**self.inputs, "script": self.script}
        return [file(f"{INPUT_FOLDER}/{name}", content) for name, content in inputs.items()]

    def command(self) -> list[str]:
        """Return the command that runs the script with a fixed environment and a time limit."""
        variables = [f"{name}={value}" for name, value in _ENVIRONMENT.items()]
        shell = ["timeout", str(self.seconds), "sh", f"/{INPUT_FOLDER}/script"]
        return ["/usr/bin/env", "-i", *variables, *shell, *self.arguments]


@dataclass(frozen=True)
class JobResult:
    """A finished job, whether or not its script succeeded."""

    process: CompletedProcess[str]
    # Reads the job's `output` folder, or the whole file system if the job names none.
    files: Callable[[], Iterable[Entry]]


class Sandbox(Protocol):
    """Runs a job. The result's files can be read until the context that `run` returns ends."""

    def run(self, job: Job) -> AbstractContextManager[JobResult]: ...
