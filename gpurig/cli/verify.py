from pathlib import Path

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
        from gpurig.outputs import require_writable
        from gpurig.target.choice import chosen_prefix, chosen_target
        from gpurig.verify.run import verify_image, verify_target

        choice, progress = chosen_target(image, host, key, local, spec), TerminalProgress()
        prefix = None if choice.image else chosen_prefix(spec)
        if context.config.run.dry:
            result.lines.append(f"Would verify {choice}.")
            return
        if junit_path := Path(junit).expanduser() if junit else None:
            require_writable(junit_path, "--junit")
        progress.say(f"Verifying {choice}")
        with choice.opened(progress, sandbox) as target:
            if image := choice.image:
                report = verify_image(target, image, progress, junit_path, require_gpu, python)
            else:
                report = verify_target(target, junit_path, require_gpu, python, prefix)
        result.add_report(report)
