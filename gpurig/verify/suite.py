"""Runs tests/verify against a target, in a separate pytest process."""

import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

from gpurig import shipped
from gpurig.findings import BadInput, Faulty, ToolFailed
from gpurig.layers.environment import CARRIED_LOCK, IMAGE_LAYOUT, Layout
from gpurig.lock.file import MOST_BYTES, parse_lock
from gpurig.lock.model import Lock
from gpurig.store.cache import atomic_write, scratch
from gpurig.target.base import Target
from gpurig.verify.gpu import GpuRun, run_on_gpus
from gpurig.verify.installation import Installation
from gpurig.verify.plugin import Assignment
from gpurig.verify.report import Check

_TIME_LIMIT_SECONDS = 3000


def carried_lock(target: Target, layout: Layout = IMAGE_LAYOUT) -> Lock | None:
    """Return the lock that is stored inside the target, or None if there is none."""
    path = layout.moved(CARRIED_LOCK)
    read = target.run(["head", "--bytes", str(MOST_BYTES + 1), path])
    if read.returncode != 0:
        return None
    try:
        return parse_lock(read.stdout.encode(), path)
    except BadInput as error:
        raise Faulty(*error.findings) from None


def run_suite(target: Target, junit: Path | None = None, only: str | None = None) -> list[Check]:
    """Run the GPU checks and the suite in an image. `only` is an expression for pytest's -k."""
    lock = carried_lock(target)
    return run_checks(target, lock, run_on_gpus(target, lock, None), junit, only)


def run_checks(
    target: Target,
    lock: Lock | None,
    gpu_run: GpuRun,
    junit: Path | None,
    only: str | None = None,
    installation: Installation | None = None,
) -> list[Check]:
    """Run the suite, which judges the finished `gpu_run` too, and return each check's result."""
    with scratch() as work:
        assignment = Assignment(
            target, lock, gpu_run, work / "results", installation or Installation()
        )
        (work / "assignment").write_bytes(pickle.dumps(assignment))
        (work / "pytest.ini").write_text("[pytest]\njunit_suite_name = gpurig-verify\n")
        suite = str(shipped.VERIFY_SUITE)
        # A separate process keeps the user's pytest settings and plugins away from the suite.
        command = [
            *(sys.executable, "-B", "-P", "-m", "pytest", suite, "-c", str(work / "pytest.ini")),
            *(f"--rootdir={suite}", "--noconftest", "--strict-markers", "--tb=short"),
            *("-p", "no:cacheprovider", "-p", "gpurig.verify.plugin"),
            f"--assignment={work / 'assignment'}",
            *([f"--junitxml={work / 'junit.xml'}"] if junit else []),
            *(["-k", only] if only else []),
        ]
        environment = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
        try:
            process = subprocess.run(
                command,
                env=environment | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                errors="replace",
                timeout=_TIME_LIMIT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise _unfinished(f"it ran for over {_TIME_LIMIT_SECONDS} s") from None
        if process.returncode not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
            raise _unfinished((process.stdout + process.stderr).strip()[-1000:])
        if not assignment.results.exists():
            raise _unfinished(process.stderr.strip()[-1000:])
        if junit:
            with atomic_write(junit) as file:
                file.write((work / "junit.xml").read_bytes())
        return [Check(**json.loads(line)) for line in assignment.results.read_text().splitlines()]


def _unfinished(reason: str) -> ToolFailed:
    problem = f"The verify suite did not finish: {reason}"
    return ToolFailed.of("verify-unfinished", problem, "Mend that cause, and verify again.")
