"""The interface of a target, and the time limit on its commands."""

from collections.abc import Sequence
from subprocess import CompletedProcess
from typing import Protocol

TIME_LIMIT_SECONDS = 180
TIMED_OUT = 124


class Target(Protocol):
    """A place to run commands. It must be picklable: the verify suite runs in another process."""

    @property
    def why_no_gpu(self) -> str | None:
        """Why the machine's GPUs were not passed into the target, or None if they were."""

    def run(
        self, command: Sequence[str], user: int = 0, seconds: int = TIME_LIMIT_SECONDS
    ) -> CompletedProcess[str]:
        """Run a command under a user ID. If it runs out of time, its status is TIMED_OUT."""


def time_limited(command: Sequence[str], seconds: int) -> list[str]:
    """Wrap a command in `timeout`, which kills it if it ignores the first signal for 5 s."""
    return ["/usr/bin/timeout", "-k", "5", str(seconds), *command]


def how_it_ended(done: CompletedProcess[str], seconds: int) -> str:
    """Describe, for an error message, how a command with a limit of `seconds` failed."""
    if done.returncode == TIMED_OUT:
        return f"it did not finish within {seconds} s"
    return f"it ended with status {done.returncode}. {done.stderr.strip()[-500:]}".strip()
