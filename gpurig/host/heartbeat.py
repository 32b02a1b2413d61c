"""Names the tasks that hosts are still working on, so that a log never falls silent for long."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from gpurig.progress import Progress

SECONDS = 20.0

# For each host, the name of its task and the monotonic time at which that began.
Running = dict[str, tuple[str, float]]


@contextmanager
def heartbeat(progress: Progress) -> Iterator[Running]:
    """Yields a dict for the caller to keep up to date, and reports from it at intervals."""
    running: Running = {}
    ended = threading.Event()

    def beat() -> None:
        while not ended.wait(SECONDS):
            for host, (task, since) in sorted(running.copy().items()):
                progress.say(f"  {host}: working for {time.monotonic() - since:.0f} s: {task}")

    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield running
    finally:
        ended.set()
        thread.join()
