"""The flags and the output of `gpurig build-image`."""

from invoke import Context, task

from gpurig.cli import flags
from gpurig.cli.output import reported
from gpurig.paths import user_path


@task(
    auto_shortflags=False,
    help={
        "spec": flags.SPEC,
        "tag": "The image's tag. Default: gpurig:NAME, after the spec.",
        "locked": "Refuse to build if the lock is missing or out of date.",
        "offline": "Use the lock and the cache as they are, and download nothing.",
        "bundle": "Build offline from this file of `gpurig bundle`, by default its own spec.",
        "output": "Write the image to this .tar for an engine, or .sif for Apptainer.",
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
        from gpurig.commands import build_image as command

        if context.config.run.dry and bundle is not None:  # Opening a bundle fills the store.
            result.lines.append(f"Would build {tag or 'an image'} from {bundle}.")
            return
        options = command.BuildOptions(
            tag=tag,
            locked=locked,
            offline=offline,
            output=flags.path(output),
            sandbox=sandbox,
            verify=verify,
            junit=flags.path(junit),
        )
        progress = TerminalProgress()
        bundle_path = None if bundle is None else user_path(bundle)
        project, options = command.open_inputs(spec, bundle_path, options, progress)
        result.findings += project.findings
        if context.config.run.dry:
            name = options.tag_for(project)
            result.lines.append(f"Would build {name} from {project.spec_path}.")
            return
        built = command.build_image(project, options, progress)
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
        if not built.in_engine and str(built.archive).endswith(".tar"):
            result.lines.append(f"Load it with: docker load --input {built.archive}")
        if built.report:
            result.add_report(built.report)
        else:
            result.lines.append("Not verified.")
