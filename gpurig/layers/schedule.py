"""Starts each layer as soon as its files have arrived and the layers that it needs are built."""

import os
import sys
import threading
from collections.abc import Callable, Sequence
from functools import partial

from gpurig.image.oci import Layer
from gpurig.layers.plan import LayerPlan

# With more workers than this, the disk limits the speed.
_MOST_WORKERS = 4
# Python's thread switch interval. After each read or write, a thread waits up to this long to get
# the interpreter lock back, so the default of 5 ms would slow copying down.
_SWITCH_SECONDS = 0.0005
# While a layer with this many bytes of packages is built, no smaller one starts. Docker loads one
# layer at a time from the bottom, so the small ones are better built while it loads the big one.
_HUGE_BYTES = 300_000_000

# Downloads the files. Its arguments are a callback for the sha256 of each file that is in the
# store, and an event that tells it to stop.
Download = Callable[[Callable[[str], None], threading.Event], None]


class Schedule:
    """Builds the `missing` layers in parallel with the download of their files.

    `layers` holds the finished layers by key, and each new layer is added to it.
    """

    def __init__(self, missing: Sequence[LayerPlan], layers: dict[str, Layer]) -> None:
        self._waiting, self._layers = list(missing), layers
        self._absent = {file.sha256 for plan in missing for file in plan.own_files}
        self._failures: list[BaseException] = []
        self._huge_in_progress: set[str] = set()
        self._condition, self._stopped = threading.Condition(), threading.Event()

    def run(
        self,
        download: Download,
        build: Callable[[LayerPlan], dict[str, Layer]],
        on_built: Callable[[], None],
    ) -> None:
        """Download and build until every layer exists, or raise the first failure.

        Sandboxed layers are built on the calling thread, which receives Ctrl-C and so can remove
        the sandbox at once. The other layers are built by worker threads.
        """
        sys.setswitchinterval(_SWITCH_SECONDS)
        work = partial(self._work, build, on_built)
        count = min(len(os.sched_getaffinity(0)), _MOST_WORKERS)
        # The download thread is never joined, since a stalled server could block it.
        self._start(partial(download, self._arrived, self._stopped))
        workers = [self._start(partial(work, sandboxed=False)) for _ in range(count)]
        self._catch_failure(partial(work, sandboxed=True))
        try:
            for worker in workers:
                worker.join()
        except KeyboardInterrupt as error:
            self._fail(error)
            # Wait for the workers to remove their scratch folders.
            for worker in workers:
                worker.join()
        if self._failures:
            raise self._failures[0]

    def _start(self, job: Callable[[], None]) -> threading.Thread:
        thread = threading.Thread(target=self._catch_failure, args=[job], daemon=True)
        thread.start()
        return thread

    def _catch_failure(self, job: Callable[[], None]) -> None:
        try:
            job()
        except BaseException as error:
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        with self._condition:
            # Ctrl-C goes first: it also ends the workers' child processes, causing their errors.
            place = 0 if isinstance(error, KeyboardInterrupt) else len(self._failures)
            self._failures.insert(place, error)
            self._stopped.set()
            self._condition.notify_all()

    def _arrived(self, sha256: str) -> None:
        with self._condition:
            self._absent.discard(sha256)
            self._condition.notify_all()

    def _work(
        self,
        build: Callable[[LayerPlan], dict[str, Layer]],
        on_built: Callable[[], None],
        sandboxed: bool,
    ) -> None:
        while plan := self._next(sandboxed):
            built = build(plan)
            with self._condition:
                self._layers.update(built)
                self._huge_in_progress.discard(plan.key)
                on_built()
                self._condition.notify_all()

    def _next(self, sandboxed: bool) -> LayerPlan | None:
        """Wait until a layer can be built, and claim it. Return None when the work is over."""
        with self._condition:
            while not self._failures:
                remaining = [
                    plan
                    for plan in self._waiting
                    if plan.is_sandboxed == sandboxed and plan.key not in self._layers
                ]
                if not remaining:
                    break
                if plan := next(filter(self._is_ready, remaining), None):
                    self._waiting = [it for it in self._waiting if it is not plan]
                    self._huge_in_progress |= {plan.key} if _is_huge(plan) else set()
                    return plan
                self._condition.wait()
        return None

    def _is_ready(self, plan: LayerPlan) -> bool:
        # Sources are built in groups, and a plan does not list the files of the rest of its group.
        if plan.kind == "source" and self._absent:
            return False
        if self._huge_in_progress and not _is_huge(plan):
            return False
        has_files = self._absent.isdisjoint(file.sha256 for file in plan.own_files)
        return has_files and all(needed.key in self._layers for needed in plan.needs)


def _is_huge(plan: LayerPlan) -> bool:
    return not plan.is_sandboxed and sum(it.size for it in plan.packages) >= _HUGE_BYTES
