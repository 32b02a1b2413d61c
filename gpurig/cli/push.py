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
        from gpurig.commands.push import destination, push_image
        from gpurig.spec.locate import locate_spec
        from gpurig.spec.project import default_tag

        image = image or default_tag(locate_spec(spec))
        name, progress = destination(image, to), TerminalProgress()
        if context.config.run.dry:
            result.lines.append(f"Would push {image} to {name}.")
            return
        pushed = push_image(image, name, progress)
        progress.say(f"Sent {pushed.sent} layer(s); the registry had {pushed.skipped}")
        result.fields |= {"image": pushed.name, "digest": pushed.digest}
        result.fields |= {"reference": pushed.reference, "sent": pushed.sent}
        result.lines.append(pushed.reference)
