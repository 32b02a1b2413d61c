"""Shows a command's steps and download bars on standard error."""

import atexit
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from gpurig.progress import Progress

if TYPE_CHECKING:
    from rich import progress as bars

# When the output is not a terminal, only a transfer of at least this size is mentioned.
_WORTH_A_LINE_BYTES = 20_000_000


class TerminalProgress(Progress):
    def __init__(self) -> None:
        self._lock = threading.Lock()

    @cached_property
    def _bars(self) -> "bars.Progress":
        from rich import progress as bars
        from rich.console import Console

        atexit.register(self._stop_bars)
        return bars.Progress(
            bars.TextColumn("  {task.description:<40.40}", markup=False),
            bars.BarColumn(),
            bars.DownloadColumn(),
            bars.TransferSpeedColumn(),
            bars.TimeRemainingColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )

    def _stop_bars(self) -> None:
        """Restore the terminal's cursor, even if a download was abandoned."""
        if self._bars.live.is_started:
            self._bars.stop()

    def say(self, text: str) -> None:
        # The text and its newline go in one write, so that threads cannot interleave them.
        print(f"{text}\n", end="", file=sys.stderr, flush=True)

    @contextmanager
    def transfer(self, name: str, size: int | None) -> Iterator[Callable[[int], None]]:
        if not sys.stderr.isatty():
            yield lambda done: None
            if size and size >= _WORTH_A_LINE_BYTES:
                self.say(f"  {name}, {size / 1e6:,.0f} MB")
            return
        with self._lock:
            task = self._bars.add_task(name, total=size)
            self._bars.start()
        try:
            yield lambda done: self._bars.update(task, completed=done)
        finally:
            with self._lock:
                self._bars.remove_task(task)
                if not self._bars.tasks:
                    self._stop_bars()
