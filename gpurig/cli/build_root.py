"""The flags and the output of `gpurig build-root`."""

from pathlib import Path

from invoke import Context, task

from gpurig.cli import flags
from gpurig.cli.output import reported
from gpurig.paths import user_path


@task(
    auto_shortflags=False,
    help={
        "spec": flags.SPEC,
        "output": "A new folder for the files. Default: rootfs.",
        "dockerfile": "Stop first if this Dockerfile's ENV block disagrees with the lock.",
        "json": flags.JSON,
    },
)
def build_root(
    context: Context,
    spec: str | None = None,
    output: str = "rootfs",
    dockerfile: str | None = None,
    json: bool = False,
) -> None:
    """Build a spec's files into a folder, as root and without Docker. The Dockerfile runs this."""
    with reported(json, diagnosed=True) as result:
        from gpurig.cli.progress import TerminalProgress
        from gpurig.commands import build_root as command
        from gpurig.spec.project import open_project

        project, folder = open_project(spec), user_path(output)
        result.findings += project.findings
        if context.config.run.dry:
            result.lines.append(f"Would build the files of {project.spec_path} in {folder}.")
            return
        dockerfile_path = Path(dockerfile) if dockerfile else None
        image = command.build_root(project, folder, dockerfile_path, TerminalProgress())
        result.fields |= {"root": str(folder), "id": image.id}
        result.lines.append(f"Built the files of image {image.id} in {folder}.")
