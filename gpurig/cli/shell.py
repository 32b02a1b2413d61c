"""The flags and the output of `gpurig shell`."""

import sys

from invoke import Context, task

from gpurig.cli import flags
from gpurig.cli.output import reported


@task(
    auto_shortflags=False,
    iterable=["mount"],
    help={
        "image": "The image's tag. Default: the spec's image.",
        "spec": flags.SPEC,
        "mount": "A further folder, as FOLDER[:/PLACE][:ro]. Can be repeated.",
        "gpus": "all, none, or indexes such as 0,2. Default: all, if there are any.",
        "shm_size": "Shared memory, such as 8g. Default: half of the machine's memory.",
        "command": "Run this with bash, in place of an interactive shell.",
    },
)
def shell(
    context: Context,
    image: str | None = None,
    spec: str | None = None,
    mount: list[str] | None = None,
    gpus: str | None = None,
    shm_size: str | None = None,
    command: str | None = None,
) -> None:
    """Open an image as yourself, with the current folder at /workspace."""
    with reported(as_json=False) as result:
        from gpurig.cli.progress import TerminalProgress
        from gpurig.commands.shell import open_shell
        from gpurig.target.choice import chosen_image

        image = chosen_image(image, spec)
        if context.config.run.dry:
            result.lines.append(f"Would open a shell in {image}.")
            return
        if status := open_shell(image, TerminalProgress(), mount or (), gpus, shm_size, command):
            sys.exit(status)
