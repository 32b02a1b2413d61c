"""Runs `doctor --log` on 10 MB and 100 MB. Targets: at most 12 times the time, 1.2 the memory."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from gpurig.doctor.logs.messages import fact_phrases, messages

GPURIG = str(Path(sys.executable).with_name("gpurig"))
MOST_TIME, MOST_MEMORY = 12, 1.2
ERROR = b"\nAssertionError: Torch not compiled with CUDA enabled\n"


def near_misses():
    """Give the start of every longer phrase, so that the search cannot skip any of them."""
    phrases = [it for message in messages() for it in message.phrases]
    phrases += [it for group in fact_phrases().values() for it in group]
    return b"".join(it.opening + b"~\n" for it in phrases if not it.regex.match(it.opening))


FILLERS = {
    "a training log": lambda: (
        b"2026-03-03 09:15:02,123 \x1b[32mINFO\x1b[0m epoch 3 step 1200 loss 0.4821 on cuda:0\n"
    ),
    "one line": lambda: b"x",
    "near misses": near_misses,
}


def measure(filler, megabytes):
    block = filler * (10**6 // len(filler))
    with tempfile.NamedTemporaryFile() as log:
        log.writelines([*[block] * megabytes, ERROR])
        log.flush()
        started = time.perf_counter()
        command = [GPURIG, "doctor", "--log", log.name, "--json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            assert b"torch-cpu-only" in process.stdout.read()
            usage = os.wait4(process.pid, 0)[2]
        return time.perf_counter() - started, usage.ru_maxrss / 1000


def main():
    missed = False
    for name, filler in FILLERS.items():
        (short, small), (long, large) = (measure(filler(), size) for size in (10, 100))
        print(
            f"{name}: 100 MB takes {long:.1f} s ({long / short:.1f} times 10 MB) "
            f"and {large:.0f} MB ({large / small:.2f} times)"
        )
        missed |= long > MOST_TIME * short or large > MOST_MEMORY * small
    return missed


if __name__ == "__main__":
    sys.exit(main())
