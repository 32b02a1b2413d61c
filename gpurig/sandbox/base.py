"""What the two sandboxes have in common."""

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
    """A shell script to run over `root`, with its inputs in /gpurig-input."""

    root: Layer
    script: Path
    inputs: Mapping[str, Path | bytes]
    arguments: Sequence[str] = ()
    above: Sequence[Layer] = ()  # Further layers, laid over the root.
    # The one top-level folder whose files are wanted afterwards.
    output: str | None = None
    seconds: int = TIME_LIMIT_SECONDS
    # Whether /usr, /var and the inputs may be file systems of their own, as apt and dpkg allow.
    may_split: bool = False

    def input_entries(self) -> list[Entry]:
        inputs = {**self.inputs, "script": self.script}
        return [file(f"{INPUT_FOLDER}/{name}", content) for name, content in inputs.items()]

    def command(self) -> list[str]:
        variables = [f"{name}={value}" for name, value in _ENVIRONMENT.items()]
        shell = ["timeout", str(self.seconds), "sh", f"/{INPUT_FOLDER}/script"]
        return ["/usr/bin/env", "-i", *variables, *shell, *self.arguments]


@dataclass(frozen=True)
class JobResult:
    process: CompletedProcess[str]
    # The job's output afterwards, or else the whole file system.
    files: Callable[[], Iterable[Entry]]


class Sandbox(Protocol):
    def run(self, job: Job) -> AbstractContextManager[JobResult]: ...
