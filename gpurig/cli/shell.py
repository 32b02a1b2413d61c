"""The flags of `gpurig shell`."""

from invoke import Context, task

from gpurig.cli import flags
from gpurig.cli.launch import start
from gpurig.cli.output import reported
from gpurig.cli.run import HELP, IMAGE_HELP, REPEATED
from gpurig.findings import BadInput


@task(
    auto_shortflags=False,
    iterable=REPEATED,
    help=HELP | IMAGE_HELP | {"command": "Run this with bash, instead of opening a prompt."},
)
def shell(
    context: Context,
    image: str | None = None,
    spec: str | None = None,
    mount: list[str] | None = None,
    gpus: str | None = None,
    shm_size: str | None = None,
    command: str | None = None,
    env: list[str] | None = None,
    env_file: list[str] | None = None,
    port: list[str] | None = None,
    locked: bool = False,
    trust: bool = False,
) -> None:
    """Open bash in the project's image, as yourself."""
    from gpurig.run.request import RunOptions

    if command is not None and flags.words():
        with reported(as_json=False):
            problem = "--command and the words after it are two commands."
            raise BadInput.of("bad-flag", problem, "Put quotes round the whole of --command.")
    lists = (env or (), env_file or (), port or ())
    options = RunOptions(image, spec, mount or (), gpus, shm_size, *lists, locked, trust)
    words = flags.words() or (["bash"] if command is None else ["bash", "-c", command])
    start(words, options, context.config.run.dry)
