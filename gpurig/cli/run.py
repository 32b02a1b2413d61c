"""The flags of `gpurig run`, most of which `shell` and `notebook` share."""

from invoke import Context, task

from gpurig.cli import flags
from gpurig.cli.launch import start

REPEATED = ["mount", "env", "env_file", "port"]
HELP = {
    "spec": flags.NEAREST_SPEC,
    "mount": "FOLDER, FOLDER:/place or FOLDER:/place:ro. Can be repeated.",
    "gpus": "all, none, or a list such as 0,2. Default: CUDA_VISIBLE_DEVICES, or all if any.",
    "shm_size": "Shared memory, as in 8g. Default: half of this machine's memory.",
    "env": "NAME=VALUE, or NAME to pass on its value. Can be repeated.",
    "env_file": "A file of NAME=VALUE lines. Can be repeated.",
    "port": "6006, 7000:6006, or for other machines too 0.0.0.0:7000:6006. Can be repeated.",
    "locked": "Refuse a lock that is missing or out of date.",
    "trust": "Agree to what the spec's run section takes from outside the project.",
}
IMAGE_HELP = {"image": "Use this tag or .sif file as it is, and no spec unless --spec names one."}


@task(auto_shortflags=False, iterable=REPEATED, help=HELP | IMAGE_HELP)
def run(
    context: Context,
    image: str | None = None,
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
    """Run a command in the project's image, as yourself. It builds first if the spec changed."""
    from gpurig.run.request import RunOptions

    lists = (env or (), env_file or (), port or ())
    options = RunOptions(image, spec, mount or (), gpus, shm_size, *lists, locked, trust)
    start(flags.words(), options, context.config.run.dry)
