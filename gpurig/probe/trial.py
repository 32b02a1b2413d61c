"""Times one case of a benchmark workload inside a target.

Usage: `trial CASE_AS_JSON`. Without an argument, it reports the target's CPU, Python and
frameworks.
"""

import importlib
import json
import os
import platform
import re
import sys
import time
import traceback
from types import SimpleNamespace
from typing import Any, Dict

from .children import say
from .frameworks import is_installed, scripts

_SCRIPTS = scripts()
_OUT_OF_MEMORY = re.compile("out of memory|ALLOC_FAILED|can't allocate memory|not enough memory")


class Unsupported(Exception):
    """The target cannot run this case, which is reported as skipped and not as failed."""


class _Options(Dict[str, Any]):
    """A case's options, under their keys as typed. learning_rate also finds Learning-Rate."""

    def __missing__(self, name: str) -> Any:
        return {key.lower().replace("-", "_"): it for key, it in self.items()}[name]

    def get(self, name: str, default: Any = None) -> Any:
        try:
            return self[name]
        except KeyError:
            return default


def _finish_queued_work(device: str) -> None:
    """Wait for the GPU, through each framework that the workload has imported."""
    for module, script in _SCRIPTS.items():
        if device != "cpu" and module in sys.modules and hasattr(script, "synchronize"):
            script.synchronize(device)


def run(asked: Dict[str, Any]) -> None:
    """Time the requested case, and report the milliseconds of each run after the warm-up."""
    workload: Any = importlib.import_module("gpurig.probe.workloads." + asked["module"])
    case = SimpleNamespace(**asked["case"])
    case.options = _Options(case.options)
    state = workload.setup(case)
    try:
        samples = []
        for _ in range(asked["warmup"] + asked["repeats"]):
            _finish_queued_work(case.device)
            started = time.perf_counter()
            workload.trial(state)
            _finish_queued_work(case.device)
            samples.append((time.perf_counter() - started) * 1e3)
        details = workload.details(state) if hasattr(workload, "details") else {}
    finally:
        if hasattr(workload, "teardown"):
            workload.teardown(state)
    plain = {str(name): it if isinstance(it, int) else str(it) for name, it in details.items()}
    say(status="ok", samples=samples[asked["warmup"] :], details=plain)


def inventory() -> None:
    """Report the CPU, the Python, and the version and capabilities of each installed framework."""
    with open("/proc/cpuinfo") as listing:
        cpu = re.search(r"model name\s*: (.*)", listing.read())
    say(cpu=cpu.group(1) if cpu else platform.machine(), cores=len(os.sched_getaffinity(0)))
    say(python=platform.python_version())
    failed = {}
    for name in filter(is_installed, [*_SCRIPTS, "onnx"]):
        script: Any = _SCRIPTS.get(name)
        try:
            module = (
                script.prepare() if hasattr(script, "prepare") else importlib.import_module(name)
            )
            say(**{name: str(module.__version__)})
            say(**(script.inventory() if hasattr(script, "inventory") else {}))
        except Exception as error:
            failed[name] = _last_words(error)
            say(failed=failed)


def _last_words(error: Exception) -> str:
    return "".join(traceback.format_exception_only(type(error), error)).strip()[-1000:]


def main(*arguments: str) -> None:
    try:
        run(json.loads(arguments[0])) if arguments else inventory()
    except Exception as error:
        text = _last_words(error)
        # The class is compared by name because there are two copies of it: this module runs as
        # __main__, and the workloads import it again.
        if type(error).__name__ == Unsupported.__name__:
            say(status="skipped", error=str(error))
        elif isinstance(error, MemoryError) or _OUT_OF_MEMORY.search(text):
            say(status="out-of-memory", error=text)
        else:
            say(status="failed", error=text)


if __name__ == "__main__":
    main(*sys.argv[1:])
