"""Lists the GPU code of torch 1.12.1's CUDA libraries. Target: 10 times as fast as cuobjdump."""

import os
import sys
from pathlib import Path

from gpurig.audit.reading.paths import read_path
from tests.support.cuobjdump import cuobjdump, listed_code, shipped_lock, unpacked

LEAST_RATIO, ROUNDS = 10, 3


def ours(paths):
    binaries = (binary for path in paths for _, binary in read_path(path).tree.binaries())
    return [(set(it.targets("sass")), set(it.targets("ptx"))) for it in binaries]


def theirs(paths):
    return [listed_code(path, "old") for path in paths]


def processor_seconds(listing, paths):
    before = sum(os.times()[:4])
    found = listing(paths)
    return sum(os.times()[:4]) - before, found


def main():
    cuobjdump("old")
    with unpacked("cuda10.2", shipped_lock("cuda10.2").wheel("torch")) as folder:
        paths = [Path(path) for path, it in read_path(folder).tree.binaries() if it.builds]
        rounds = [[processor_seconds(it, paths) for it in (ours, theirs)] for _ in range(ROUNDS)]
        megabytes = sum(path.stat().st_size for path in paths) / 1e6
    assert all(mine[1] == other[1] for mine, other in rounds)
    fast, slow = (min(seconds for seconds, _ in runs) for runs in zip(*rounds, strict=True))
    print(
        f"{len(paths)} libraries, {megabytes:,.0f} MB: {fast:.2f} s against cuobjdump's "
        f"{slow:.2f} s, {slow / fast:.0f} times as fast"
    )
    return slow < LEAST_RATIO * fast


if __name__ == "__main__":
    sys.exit(main())
