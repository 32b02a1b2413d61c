"""The flags and the output of `gpurig push`."""

from invoke import Context, task

from gpurig.cli import flags
from gpurig.cli.output import reported


@task(
    auto_shortflags=False,
    help={
        "to": "The name in the registry, as in registry.example/team/env:v1. Default: the image's.",
        "image": "The tag or archive to send. Default: the spec's image.",
        "spec": flags.SPEC,
        "json": flags.JSON,
    },
)
def push(
    context: Context,
    to: str | None = None,
    image: str | None = None,
    spec: str | None = None,
    json: bool = False,
) -> None:
    """Send an image to a registry, with Docker's own credentials, and print its digest."""
    with reported(json) as result:
        from gpurig.cli.progress import TerminalProgress
        from gpurig.commands.push import plan_push, push_image

        image, name = plan_push(image, spec, to)
        if context.config.run.dry:
            result.lines.append(f"Would push {image} to {name}.")
            return
        pushed = push_image(image, name, TerminalProgress())
        result.fields |= {"image": pushed.name, "digest": pushed.digest}
        result.fields |= {"reference": pushed.reference, "sent": pushed.sent}
        result.lines.append(pushed.reference)
