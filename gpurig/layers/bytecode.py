"""Precompiles a staged folder, using the Python that will run it in the image."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from gpurig.findings import ToolFailed

_SCRIPT = Path(__file__).parent / "scripts" / "compile_bytecode.py"
_ENVIRONMENT = {"PYTHONHASHSEED": "0", "PYTHONUTF8": "1", "LC_ALL": "C"}
_MOST_PROCESSES = 8  # Bounds the memory used.


def remove_bytecode(staged: Path) -> None:
    """Delete the bytecode that packages ship, which goes stale when file times are normalised."""
    for folder in list(staged.rglob("__pycache__")):
        shutil.rmtree(folder, ignore_errors=True)


def compile_bytecode(interpreter: Path, staged: Path) -> None:
    """Write bytecode for every module under `staged`, sharing the work among processes."""
    # -S keeps the packages' .pth files from running, so no sandbox is needed.
    command = [str(interpreter), "-S", "-s", "-B", str(_SCRIPT), str(staged)]
    shares = min(len(os.sched_getaffinity(0)), _MOST_PROCESSES)
    with ThreadPoolExecutor(shares) as pool:
        failures = pool.map(
            _run_for_error, ([*command, str(n), str(shares)] for n in range(shares))
        )
    if failure := next(filter(None, failures), None):
        raise ToolFailed.of(
            "bytecode-failed",
            f"The image's Python could not compile bytecode: {failure}",
            "Build on x86-64 Linux with glibc 2.28 or later. GPURIG_CACHE must have free space "
            "and allow programs to run.",
        )


def _run_for_error(command: list[str]) -> str | None:
    """Run `command`, and return why it failed, or None if it succeeded."""
    try:
        result = subprocess.run(command, env=_ENVIRONMENT, capture_output=True, errors="replace")
    except OSError as error:
        return str(error)
    return (result.stderr.strip() or "it was killed") if result.returncode else None
