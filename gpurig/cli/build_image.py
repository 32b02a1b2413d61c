from pathlib import Path

from invoke import Context, task

from gpurig.cli import flags
from gpurig.cli.output import reported


@task(
    auto_shortflags=False,
    help={
        "spec": flags.SPEC,
        "tag": "The image's tag. Default: gpurig:NAME, after the spec.",
        "locked": "Refuse to build if the lock is missing or out of date.",
        "offline": "Use the lock and the cache as they are, and download nothing.",
        "bundle": "Build offline from this file of `gpurig bundle`, by default its own spec.",
        "output": "Write the image to this .tar, which docker and skopeo load.",
        "sandbox": flags.SANDBOX,
        "verify": "Run the verify suite on the result. On by default.",
        "junit": flags.JUNIT,
        "json": flags.JSON,
    },
)
def build_image(
    context: Context,
    spec: str | None = None,
    tag: str | None = None,
    locked: bool = False,
    offline: bool = False,
    output: str | None = None,
    sandbox: str | None = None,
    verify: bool = True,
    junit: str | None = None,
    json: bool = False,
    bundle: str | None = None,
) -> None:
    """Build a spec's Docker image, and verify it."""
    with reported(json, diagnosed=True) as result:
        from gpurig.cli.progress import TerminalProgress
        from gpurig.commands.build_request import BuildOptions
        from gpurig.commands.unchanged import retag_if_unchanged
        from gpurig.spec.project import default_tag, open_project

        progress, lock = TerminalProgress(), None
        if bundle is None:
            project = open_project(spec)
        elif context.config.run.dry:
            result.lines.append(f"Would build {tag or 'an image'} from {bundle}.")
            return
        else:
            from gpurig.commands.bundle import read_bundle

            own = open_project(spec) if spec else None
            project, lock = read_bundle(Path(bundle).expanduser(), own, progress)
        result.findings += project.findings
        if context.config.run.dry:
            name = tag or default_tag(project.spec_path)
            result.lines.append(f"Would build {name} from {project.spec_path}.")
            return
        options = BuildOptions(
            tag=tag,
            locked=locked,
            offline=offline or bundle is not None,
            output=Path(output).expanduser() if output else None,
            sandbox=sandbox,
            verify=verify,
            junit=Path(junit).expanduser() if junit else None,
            lock=lock,
        )
        if (built := retag_if_unchanged(project, options)) is None:
            from gpurig.commands import build_image as building

            built = building.build_image(project, options, progress)

        result.findings += built.findings
        result.fields |= {
            "image": built.tag,
            "id": built.id,
            "layers": built.layers,
            "archive": str(built.archive) if built.archive else None,
        }
        result.add_changes(built.changes)
        size = sum(layer["size"] for layer in built.layers) / 1e9
        result.lines.append(f"Built {built.tag}, {size:.2f} GB, ID {built.id}")
        if not built.in_engine:
            result.lines.append(f"Load it with: docker load --input {built.archive}")
        if built.report:
            result.add_report(built.report)
        else:
            result.lines.append("Not verified.")
