from invoke import Context, task

from gpurig.cli import flags
from gpurig.cli.output import reported


@task(
    auto_shortflags=False,
    help={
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
) -> None:
    """Pin every .deb, conda package and wheel of a spec by sha256."""
    with reported(json) as result:
        from gpurig.cli.progress import TerminalProgress
        from gpurig.layers.lock_sandbox import LockSandbox
        from gpurig.lock.update import update_lock
        from gpurig.sandbox.machine import Machine
        from gpurig.spec.project import open_project
        from gpurig.store.store import Store

        project, progress = open_project(spec), TerminalProgress()
        machine = Machine(sandbox, progress)
        result.findings += project.findings
        result.fields["lock"] = str(project.lock_path)
        if context.config.run.dry:
            result.lines.append(f"Would bring {project.lock_path} up to date.")
            return
        store = Store(progress)
        locked = update_lock(project, store, LockSandbox(store, machine), upgrade)
        result.findings += locked.findings
        result.add_changes(locked.changes)
        result.lines.append(f"{project.lock_path} is up to date.")
