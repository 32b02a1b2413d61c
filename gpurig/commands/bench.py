"""`bench`: reads a config of workloads, times them on a target, and saves the results."""

from pathlib import Path

from gpurig.bench import config as configs
from gpurig.bench.benchmark import REPORTS, Benchmark, earlier_run, run_benchmark
from gpurig.bench.cases import Run
from gpurig.findings import BadInput, Finding
from gpurig.outputs import require_folder, require_no_input
from gpurig.progress import Progress
from gpurig.spec.values import BadValue
from gpurig.target.choice import TargetChoice
from gpurig.target.prober import prober_for


def plan_bench(
    config: Path | None, device: str | None, output: Path, compare: Path | None
) -> Benchmark:
    """Read the config, by default the quick set, and the earlier run to compare with."""
    try:
        only_device = None if device is None else configs.device(device)
    except BadValue as error:
        raise BadInput.of("bad-flag", f"--device: {error.problem}", error.remedy) from None
    config = config or configs.QUICK
    earlier = earlier_run(compare) if compare else None
    jobs = configs.load_config(config, only_device)
    require_folder(output, "--output")
    for name in REPORTS:
        require_no_input(output / name, "--output", [config])
    return Benchmark(config, jobs, output, earlier)


def bench(
    benchmark: Benchmark, choice: TargetChoice, python: str | None, progress: Progress
) -> tuple[Run, list[Finding]]:
    longest_seconds = sum(job.timeout for job in benchmark.jobs)
    with choice.opened(progress, extra_seconds=longest_seconds) as target:
        return run_benchmark(benchmark, prober_for(target, python), str(choice), progress)
