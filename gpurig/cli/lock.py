"""The flags and the output of `gpurig lock`."""

from invoke import Context, task

from gpurig.cli import flags
from gpurig.cli.output import reported


@task(
    auto_shortflags=False,
    iterable=["upgrade_package"],
    help={
        "upgrade_package": "Move this one pin, and hold the others. Can be repeated.",
        "spec": flags.SPEC,
        "upgrade": "Move every pin to the newest version that the spec allows.",
        "sandbox": flags.SANDBOX,
        "json": flags.JSON,
    },
)
def lock(
    context: Context,
    spec: str | None = None,
    upgrade: bool = False,
    sandbox: str | None = None,
    json: bool = False,
    upgrade_package: list[str] | None = None,
) -> None:
    """Pin every .deb, conda package and wheel of a spec by sha256."""
    with reported(json) as result:
        from gpurig.cli.progress import TerminalProgress
        from gpurig.commands import lock as command

        progress = TerminalProgress()
        plan = command.plan_lock(spec, sandbox, progress)
        path = plan.project.lock_path
        result.findings += plan.project.findings
        result.fields["lock"] = str(path)
        if context.config.run.dry:
            result.lines.append(f"Would bring {path} up to date.")
            return
        locked = command.lock(plan, upgrade, progress, upgrade_package or ())
        result.findings += locked.findings
        result.add_changes(locked.changes)
        result.lines.append(f"{path} is up to date.")
