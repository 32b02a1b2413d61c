"""The flags and the output of `gpurig bench`."""

from invoke import Context, task

from gpurig.cli import flags
from gpurig.cli.output import reported
from gpurig.paths import user_path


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
        from gpurig.bench.exports import as_data
        from gpurig.cli.progress import TerminalProgress
        from gpurig.commands import bench as command
        from gpurig.target.choice import chosen_target

        choice, folder = chosen_target(image, host, key, local), user_path(output)
        benchmark = command.plan_bench(flags.path(config), device, folder, flags.path(compare))
        if context.config.run.dry:
            result.lines.append(f"Would run {len(benchmark.jobs)} cases on {choice}.")
            return
        run, findings = command.bench(benchmark, choice, python, TerminalProgress())
        result.findings += findings
        result.fields |= as_data(run) | {"output": str(folder)}
        for it in run.outcomes:
            figure = f"{it.median:.4g} {it.unit} +/- {it.spread:.0%}" if it.samples else it.status
            share = f", {it.details['share']} of peak" if "share" in it.details else ""
            result.lines.append(f"{it.case.label}: {figure}{share}")
        if run.is_cpu_only:
            result.lines.append("CPU run: no figure here is from a GPU.")
        result.lines.append(f"Report: {folder / 'report.html'}")
