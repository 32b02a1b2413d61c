"""Times `gpurig check` against `invoke --list` of an empty project. Target: at most 2 times."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TARGET = 2.0
ROUNDS = 25
GPURIG, INVOKE = (str(Path(sys.executable).with_name(name)) for name in ("gpurig", "invoke"))
BASELINE = "invoke --list"
WORST = "--gpu k80,rtx5090 --driver 535 --cuda 12.1 --gcc 13 --python 3.12 --torch 2.1.0"
COMMANDS = {
    BASELINE: [INVOKE, "--list"],
    "flags that fit": [GPURIG, "check", "--gpu", "k80", "--cuda", "10.2", "--torch", "1.12.1"],
    "flags with a fault": [GPURIG, "check", "--gpu", "3090", "--cuda", "10.2", "--torch", "1.12.1"],
    "flags that no change of versions mends": [GPURIG, "check", *WORST.split()],
    "the default spec": [GPURIG, "check"],
    "the default spec with a fault": [GPURIG, "check", "--spec", "cuda10.2", "--gpu", "h100"],
}


def main():
    times = {name: [] for name in COMMANDS}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "tasks.py").touch()
        # The commands take turns, so that a busy moment slows them all alike.
        for _ in range(ROUNDS):
            for name, command in COMMANDS.items():
                started = time.perf_counter()
                done = subprocess.run(command, cwd=folder, capture_output=True)
                times[name].append(time.perf_counter() - started)
                assert b"Traceback" not in done.stderr, done.stderr
    medians = {name: statistics.median(taken) for name, taken in times.items()}
    for name, median in medians.items():
        print(f"{name}: {median * 1000:.0f} ms, {median / medians[BASELINE]:.2f} times")
    return max(medians.values()) > TARGET * medians[BASELINE]


if __name__ == "__main__":
    sys.exit(main())
