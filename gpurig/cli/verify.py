"""The flags and the output of `gpurig verify`."""

from invoke import Context, task

from gpurig.cli import flags
from gpurig.cli.output import reported


@task(
    auto_shortflags=False,
    help={
        **flags.TARGET,
        "require_gpu": "Fail if the GPU checks cannot run.",
        "junit": flags.JUNIT,
        "sandbox": f"Where to run an archive: {flags.SANDBOX}",
        "spec": "The target is this spec's image, or on a host its prefix.",
        "json": flags.JSON,
    },
)
def verify(
    context: Context,
    image: str | None = None,
    require_gpu: bool = False,
    junit: str | None = None,
    sandbox: str | None = None,
    json: bool = False,
    host: str | None = None,
    key: str | None = None,
    local: bool = False,
    python: str | None = None,
    spec: str | None = None,
) -> None:
    """Check a target against the lock that it carries, and run kernels on its GPUs."""
    with reported(json, diagnosed=True) as result:
        from gpurig.cli.progress import TerminalProgress
        from gpurig.commands import verify as command

        plan = command.plan_verify(image, spec, host, key, local)
        if context.config.run.dry:
            result.lines.append(f"Would verify {plan.target}.")
            return
        report = command.verify(
            plan,
            TerminalProgress(),
            require_gpu=require_gpu,
            junit=flags.path(junit),
            sandbox=sandbox,
            python=python,
        )
        result.add_report(report)
