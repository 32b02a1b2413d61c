"""Peak memory of a build from an empty cache, beside a baseline that only holds the largest layer.

Sums the proportional set size of gpurig and all its child processes, ten times a second.
Arguments are passed on to build-image. Exits with 1 if the peak reaches 1 GB.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import suppress
from pathlib import Path

import psutil

LIMIT_BYTES = 10**9


def tree_memory(pid: int) -> int:
    total = 0
    with suppress(psutil.Error):
        root = psutil.Process(pid)
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.Error):
                total += process.memory_full_info().pss
    return total


def measure(command: list[str], env: dict[str, str]) -> tuple[int, float, str]:
    """Return the peak memory in bytes, the seconds taken, and standard output."""
    peak, start = 0, time.monotonic()
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(command, stdout=output, env=os.environ | env)
        while process.poll() is None:
            peak = max(peak, tree_memory(process.pid))
            time.sleep(0.1)
        output.seek(0)
        printed = output.read()
    if process.returncode != 0:
        sys.exit(f"{command[0]} failed:\n{printed}")
    return peak, time.monotonic() - start, printed


def main() -> None:
    tag = f"gpurig-benchmark:{uuid.uuid4().hex}"
    gpurig = str(Path(sys.executable).with_name("gpurig"))
    build = [gpurig, "build-image", "--locked", "--json", "--tag", tag, *sys.argv[1:]]
    with tempfile.TemporaryDirectory(dir="/var/tmp") as cache:
        try:
            peak, seconds, printed = measure(build, {"GPURIG_CACHE": cache})
        finally:
            subprocess.run(["docker", "image", "rm", tag], capture_output=True)
        largest = max(json.loads(printed)["layers"], key=lambda layer: layer["size"])
        tar = f"{cache}/layers/{largest['digest'].removeprefix('sha256:')}.tar"
        hold = "import sys, time; held = open(sys.argv[1], 'rb').read(); time.sleep(1)"
        baseline, _, _ = measure([sys.executable, "-c", hold, tar], {})
    print(f"build: {peak / 1e6:,.0f} MB at its peak, in {seconds:.0f} s")
    print(f"holding {largest['name']}: {baseline / 1e6:,.0f} MB; ratio {peak / baseline:.2f}")
    sys.exit(peak >= LIMIT_BYTES)


if __name__ == "__main__":
    main()
