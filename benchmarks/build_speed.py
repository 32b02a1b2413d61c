"""gpurig's builds beside an ordinary and a tuned Dockerfile for the same packages, in one run.

Prints medians, and exits with 1 if a target is missed. Verification is off. It needs a quiet
machine, 30 GB of disk, a docker command with BuildKit, and mmdebstrap and micromamba on PATH.
"""

import argparse
import json
import random
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, astuple
from pathlib import Path

from benchmarks.builders import Builder, Dockerfile, Gpurig, Sample
from gpurig.layers.plan import BIG_WHEEL_BYTES
from tests.support.python_repos import add_wheel

CASES = {
    "cold": "empty cache",
    "nothing": "change nothing",
    "wheel": "add one small wheel",
    "apt": "add one apt package",
    "file": "edit one file under files",
    "second": "a second spec",
    "scale": "ten times the wheels",
}
BUILDERS = ("gpurig", "tuned", "ordinary")
# Each round adds a different package, so that no builder has cached it. None has dependencies.
SMALL_DEBS = ("less", "tree", "zip", "bc", "ed", "time", "patch", "cpio", "dos2unix")
SMALL_WHEELS = (
    "six",
    "toml",
    "tqdm",
    "attrs",
    "colorama",
    "tabulate",
    "pycparser",
    "zipp",
    "toolz",
)
# Each of these measurements takes minutes, and no target depends on it.
RUN_ONCE = {("cold", "ordinary"), ("apt", "ordinary")}
FEW_WHEELS, MOST_DOCKER_LAYERS = 20, 125

Samples = dict[tuple[str, str], list[Sample]]


def measure(cases: Sequence[str], names: Sequence[str], rounds: int, work: Path) -> Samples:
    samples: Samples = defaultdict(list)

    def record(case: str, name: str, sample: Sample) -> None:
        samples[case, name].append(sample)
        print(f"{case}, {name}: {sample}", file=sys.stderr, flush=True)

    def is_due(case: str, name: str) -> bool:
        return case in cases and not ((case, name) in RUN_ONCE and (case, name) in samples)

    builders: dict[str, Builder] = {}
    with ExitStack() as everything:
        started = {name: everything.enter_context(ExitStack()) for name in names}
        for turn in range(rounds):
            # The order of the builders changes with each round.
            order = [*names[turn % len(names) :], *names[: turn % len(names)]]
            for name in (it for it in order if is_due("cold", it) or it not in builders):
                started[name].close()
                builders[name] = start(name, work, started[name])
                record("cold", name, builders[name].build())
            changes = {
                "nothing": {},
                "wheel": {"pip": [SMALL_WHEELS[turn]]},
                "apt": {"apt": [SMALL_DEBS[turn]]},
                "file": {"script": f"print({turn})"},
            }
            for case, change in changes.items():
                for name in (it for it in order if is_due(case, it)):
                    record(case, name, changed(builders[name], change))
            if isinstance(gpurig := builders.get("gpurig"), Gpurig):
                if "second" in cases and ("cold" in cases or not turn):
                    record("second", "gpurig", gpurig.build_second_spec())
                for name, sample in scaling(gpurig, turn) if "scale" in cases else ():
                    record("scale", name, sample)
    return samples


def changed(builder: Builder, change: dict) -> Sample:
    if "script" in change:  # The project comes first, so that the edit alone is timed.
        builder.build(script="pass")
    return builder.build(**change)


def start(name: str, work: Path, started: ExitStack) -> Builder:
    folder = Path(started.enter_context(tempfile.TemporaryDirectory(dir=work)))
    builder = Gpurig(folder) if name == "gpurig" else Dockerfile(folder, tuned=name == "tuned")
    return started.enter_context(closing(builder))


def scaling(gpurig: Gpurig, turn: int) -> Iterator[tuple[str, Sample]]:
    """Time builds of made-up wheels on a cached base. One in four is big enough for a layer."""
    index, noise = gpurig.folder / "index", random.Random(turn)
    for name in ("pip", "setuptools", "wheel"):
        add_wheel(index, name, "1.0")
    gpurig.build_wheels(index, [])
    for label, count in (("few", FEW_WHEELS), ("many", 10 * FEW_WHEELS)):
        names = [f"{label}{turn}x{number}" for number in range(count)]
        for number, name in enumerate(names):
            source = "".join(f"def f{n}(x):\n    return x + {n}\n" for n in range(100))
            files = {f"{name}/part{n}.py": source for n in range(20)}
            data = noise.randbytes(1000 if number % 4 else BIG_WHEEL_BYTES)
            add_wheel(index, name, "1.0", files=files | {f"{name}/data": data})
        yield label, gpurig.build_wheels(index, names)


def targets(medians: dict[tuple[str, str], Sample]) -> Iterator[tuple[str, float, float]]:
    """Give the name, the value and the limit of each target that could be measured."""
    ratios = [
        ("cold", "seconds", "gpurig", "tuned", 0.6),
        ("apt", "seconds", "gpurig", "tuned", 0.15),
        ("apt", "new_bytes", "gpurig", "tuned", 0.01),
        ("wheel", "seconds", "gpurig", "tuned", 2),
        ("file", "seconds", "gpurig", "tuned", 1.5),
        ("wheel", "seconds", "gpurig", "ordinary", 0.15),
        ("nothing", "seconds", "gpurig", "tuned", 1),
        ("cold", "image_bytes", "gpurig", "tuned", 1),
        ("scale", "seconds", "many", "few", 10),
    ]
    for case, what, ours, theirs, limit in ratios:
        if (case, ours) in medians and (case, theirs) in medians:
            ratio = getattr(medians[case, ours], what) / getattr(medians[case, theirs], what)
            yield f"{CASES[case]}: {what.replace('_', ' ')}, {ours} / {theirs}", ratio, limit
    if wheel := medians.get(("wheel", "gpurig")):
        yield f"{CASES['wheel']}: new MB", wheel.new_bytes / 1e6, 20
    if second := medians.get(("second", "gpurig")):
        # Rebuilding the CUDA layer or the torch layer would exceed a quarter of the image.
        yield f"{CASES['second']}: new / all bytes", second.new_bytes / second.image_bytes, 0.1
    if many := medians.get(("scale", "many")):
        yield f"{CASES['scale']}: layers", many.layers, MOST_DOCKER_LAYERS


def report(samples: Samples) -> bool:
    medians = {
        key: Sample(*map(statistics.median, zip(*map(astuple, runs), strict=True)))
        for key, runs in sorted(samples.items(), key=lambda it: list(CASES).index(it[0][0]))
    }
    print("| case | builder | runs | seconds | new MB | peak memory, MB | image MB | layers |")
    print("|---" * 8 + "|")
    for (case, name), it in medians.items():
        sizes = (
            f"{it.new_bytes / 1e6:,.1f} | {it.peak_bytes / 1e6:,.0f} | {it.image_bytes / 1e6:,.0f}"
        )
        runs = len(samples[case, name])
        print(f"| {CASES[case]} | {name} | {runs} | {it.seconds:.2f} | {sizes} | {it.layers:.0f} |")
    print("\n| target | measured | at most | |\n|---|---|---|---|")
    judged = list(targets(medians))
    for what, value, limit in judged:
        print(f"| {what} | {value:.3g} | {limit} | {'met' if value <= limit else 'missed'} |")
    return all(value <= limit for _, value, limit in judged)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--cases",
        nargs="+",
        choices=CASES,
        default=list(CASES),
        help="Without cold, all rounds share one first build, which is still reported.",
    )
    parser.add_argument("--builders", nargs="+", choices=BUILDERS, default=BUILDERS)
    parser.add_argument("--rounds", type=int, choices=range(1, len(SMALL_DEBS) + 1), default=3)
    parser.add_argument("--work", type=Path, default="/var/tmp", help="A folder on a big disk.")
    parser.add_argument("--samples", type=Path, help="Write each single run to this JSON file.")
    given = parser.parse_args()
    samples = measure(given.cases, list(dict.fromkeys(given.builders)), given.rounds, given.work)
    if given.samples:
        runs = {" ".join(key): list(map(asdict, values)) for key, values in samples.items()}
        given.samples.write_text(json.dumps(runs, indent=1))
    sys.exit(not report(samples))


if __name__ == "__main__":
    main()
