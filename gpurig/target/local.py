"""The target that is this machine."""

import os
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from subprocess import CompletedProcess
from tempfile import TemporaryFile

from gpurig.target.base import TIME_LIMIT_SECONDS, TIMED_OUT


@dataclass(frozen=True)
class LocalTarget:
    why_no_gpu: str | None = None

    def run(
        self, command: Sequence[str], user: int = 0, seconds: int = TIME_LIMIT_SECONDS
    ) -> CompletedProcess[str]:
        """Run a command as the calling user, whatever `user` is."""
        return run_here(command, seconds)


def run_here(command: Sequence[str], seconds: int, text: str = "") -> CompletedProcess[str]:
    """Run a command with `text` as its input, and kill its process group after `seconds`.

    The output goes to files, because a process stuck in the GPU driver cannot be killed and would
    hold a pipe open for ever.
    """
    with TemporaryFile() as stdin, TemporaryFile() as stdout, TemporaryFile() as stderr:
        stdin.write(text.encode())
        stdin.seek(0)
        try:
            process = subprocess.Popen(
                command, stdin=stdin, stdout=stdout, stderr=stderr, start_new_session=True
            )
        except OSError as error:
            return CompletedProcess(command, 127, "", f"{command[0]}: {error.strerror}")
        try:
            status = process.wait(seconds)
        except subprocess.TimeoutExpired:
            status = TIMED_OUT
        finally:
            if process.returncode is None:
                with suppress(OSError, subprocess.TimeoutExpired):
                    os.killpg(process.pid, signal.SIGKILL)
                    process.wait(1)
        stdout.seek(0)
        stderr.seek(0)
        streams = (stream.read().decode(errors="replace") for stream in (stdout, stderr))
        return CompletedProcess(command, status, *streams)
