"""Starts each layer as soon as its files have arrived and the layers that it needs are built."""

import os
import sys
import threading
from collections.abc import Callable, Sequence
from functools import partial

from gpurig.image.oci import Layer
from gpurig.layers.plan import LayerPlan

# Beyond this the disk is the limit.
_MOST_WORKERS = 4
# A thread that moves bytes waits this long for one that runs Python, at each read and write.
_SWITCH_SECONDS = 0.0005

# Takes what to call with each sha256 that is at hand, and the event that tells it to give up.
Download = Callable[[Callable[[str], None], threading.Event], None]


class Schedule:
    """`layers` holds those that exist, by key, and gets the rest."""

    def __init__(self, missing: Sequence[LayerPlan], layers: dict[str, Layer]) -> None:
        self._waiting, self._layers = list(missing), layers
        self._absent = {file.sha256 for plan in missing for file in plan.own_files}
        self._failures: list[BaseException] = []
        self._turn, self._stopped = threading.Condition(), threading.Event()

    def run(
        self,
        download: Download,
        build: Callable[[LayerPlan], dict[str, Layer]],
        on_built: Callable[[], None],
    ) -> None:
        """Sandboxes stay on this thread, where Ctrl-C removes them at once."""
        sys.setswitchinterval(_SWITCH_SECONDS)
        work = partial(self._work, build, on_built)
        # A core stays for Docker, which can load a layer only after all those below it.
        count = min(max(len(os.sched_getaffinity(0)) - 1, 1), _MOST_WORKERS)
        # Nothing waits for this one, since a server may have stalled.
        self._start(partial(download, self._arrived, self._stopped))
        workers = [self._start(partial(work, sandboxed=False)) for _ in range(count)]
        self._guarded(partial(work, sandboxed=True))
        try:
            for worker in workers:
                worker.join()
        except KeyboardInterrupt as error:
            self._fail(error)
            for worker in workers:  # So that they remove their scratch folders.
                worker.join()
        if self._failures:
            raise self._failures[0]

    def _start(self, job: Callable[[], None]) -> threading.Thread:
        thread = threading.Thread(target=self._guarded, args=[job], daemon=True)
        thread.start()
        return thread

    def _guarded(self, job: Callable[[], None]) -> None:
        try:
            job()
        except BaseException as error:
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        with self._turn:
            # Ctrl-C also ends the workers' child processes, and is the cause of what they say.
            place = 0 if isinstance(error, KeyboardInterrupt) else len(self._failures)
            self._failures.insert(place, error)
            self._stopped.set()
            self._turn.notify_all()

    def _arrived(self, sha256: str) -> None:
        with self._turn:
            self._absent.discard(sha256)
            self._turn.notify_all()

    def _work(
        self,
        build: Callable[[LayerPlan], dict[str, Layer]],
        on_built: Callable[[], None],
        sandboxed: bool,
    ) -> None:
        while plan := self._next(sandboxed):
            built = build(plan)
            with self._turn:
                self._layers.update(built)
                on_built()
                self._turn.notify_all()

    def _next(self, sandboxed: bool) -> LayerPlan | None:
        with self._turn:
            while not self._failures:
                left = [
                    plan
                    for plan in self._waiting
                    if plan.is_sandboxed == sandboxed and plan.key not in self._layers
                ]
                if not left:
                    break
                if plan := next(filter(self._is_ready, left), None):
                    self._waiting = [it for it in self._waiting if it is not plan]
                    return plan
                self._turn.wait()
        return None

    def _is_ready(self, plan: LayerPlan) -> bool:
        # A source is built together with others, whose files it cannot name.
        if plan.kind == "source" and self._absent:
            return False
        has_files = self._absent.isdisjoint(file.sha256 for file in plan.own_files)
        return has_files and all(needed.key in self._layers for needed in plan.needs)
