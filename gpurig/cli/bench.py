from pathlib import Path

from invoke import Context, task

from gpurig.cli import flags
from gpurig.cli.output import reported
from gpurig.findings import BadInput


@task(
    auto_shortflags=False,
    help={
        **flags.TARGET,
        "config": "A YAML file of workloads. Default: a quick set.",
        "device": "gpu, gpu:N or cpu, in place of the config's devices. Default: gpu.",
        "output": "The folder for the results. Default: bench-results.",
        "compare": "An earlier run's folder or database. Fail if a case is slower than there.",
        "json": flags.JSON,
    },
)
def bench(
    context: Context,
    image: str | None = None,
    host: str | None = None,
    key: str | None = None,
    local: bool = False,
    python: str | None = None,
    config: str | None = None,
    device: str | None = None,
    output: str = "bench-results",
    compare: str | None = None,
    json: bool = False,
) -> None:
    """Measure the GPUs and time workloads, in an image, on a host or here."""
    with reported(json, diagnosed=True) as result:
        from gpurig.bench import config as configs
        from gpurig.bench.benchmark import Benchmark, earlier_run, run_benchmark
        from gpurig.bench.exports import as_data
        from gpurig.cli.progress import TerminalProgress
        from gpurig.outputs import require_folder
        from gpurig.spec.values import BadValue
        from gpurig.target.choice import chosen_target
        from gpurig.target.prober import prober_for

        choice, folder = chosen_target(image, host, key, local), Path(output).expanduser()
        try:
            only = None if device is None else configs.device(device)
        except BadValue as error:
            raise BadInput.of("bad-flag", f"--device: {error.problem}", error.remedy) from None
        path = Path(config).expanduser() if config else configs.QUICK
        earlier = earlier_run(Path(compare).expanduser()) if compare else None
        benchmark = Benchmark(path, configs.load_config(path, only), folder, earlier)
        require_folder(folder, "--output")
        if context.config.run.dry:
            result.lines.append(f"Would run {len(benchmark.jobs)} cases on {choice}.")
            return
        progress, seconds = TerminalProgress(), sum(job.timeout for job in benchmark.jobs)
        with choice.opened(progress, extra_seconds=seconds) as target:
            prober = prober_for(target, python)
            run, findings = run_benchmark(benchmark, prober, str(choice), progress)
        result.findings += findings
        result.fields |= as_data(run) | {"output": str(folder)}
        for it in run.outcomes:
            figure = f"{it.median:.4g} {it.unit} +/- {it.spread:.0%}" if it.samples else it.status
            share = f", {it.details['share']} of peak" if "share" in it.details else ""
            result.lines.append(f"{it.case.label}: {figure}{share}")
        if run.is_cpu_only:
            result.lines.append("CPU run: no figure here is from a GPU.")
        result.lines.append(f"Report: {folder / 'report.html'}")
