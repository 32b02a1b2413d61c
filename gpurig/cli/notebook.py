"""The flags and the output of `gpurig notebook`."""

from invoke import Context, task

from gpurig.cli.launch import agrees, become
from gpurig.cli.output import reported
from gpurig.cli.run import HELP, REPEATED


@task(
    auto_shortflags=False,
    iterable=REPEATED,
    help=HELP | {"port": "The server's port, by default 8888. Any further one is as for run."},
)
def notebook(
    context: Context,
    spec: str | None = None,
    mount: list[str] | None = None,
    gpus: str | None = None,
    shm_size: str | None = None,
    env: list[str] | None = None,
    env_file: list[str] | None = None,
    port: list[str] | None = None,
    locked: bool = False,
    trust: bool = False,
) -> None:
    """Serve JupyterLab for the project's image, and print its address."""
    with reported(as_json=False) as result:
        from gpurig.cli.progress import TerminalProgress
        from gpurig.commands.notebook import prepare_notebook
        from gpurig.commands.run import plan_run
        from gpurig.run.request import RunOptions

        lists = (env or (), env_file or (), port or ())
        options = RunOptions(None, spec, mount or (), gpus, shm_size, *lists, locked, trust)
        plan = plan_run(["true"], options)
        if context.config.run.dry:
            result.lines.append(f"Would serve JupyterLab in {plan.image}.")
            return
        process, findings, address = prepare_notebook(plan, agrees, TerminalProgress())
        print(f"Open {address}\nCtrl-C ends the server.", flush=True)
        become(process, findings)
