"""The flags and the output of `gpurig bundle`."""

from invoke import Context, task

from gpurig.cli import flags
from gpurig.cli.output import reported


@task(
    auto_shortflags=False,
    help=flags.FETCH | {"output": "The file to write. Default: NAME.bundle.tar, after the spec."},
)
def bundle(
    context: Context,
    spec: str | None = None,
    output: str | None = None,
    locked: bool = False,
    offline: bool = False,
    sandbox: str | None = None,
    json: bool = False,
) -> None:
    """Write one file with all that a spec's image needs, to build it without a network."""
    with reported(json) as result:
        from shlex import quote

        from gpurig.cli.progress import TerminalProgress
        from gpurig.commands import bundle as command
        from gpurig.layers.build_inputs import Fetcher

        project, path = command.plan_bundle(spec, output)
        result.findings += project.findings
        if context.config.run.dry:
            result.lines.append(f"Would bundle {project.spec_path} as {path}.")
            return
        made = command.bundle(project, path, Fetcher(locked, offline, sandbox), TerminalProgress())
        result.fields |= {"bundle": str(path), "size": made.size, "files": made.files}
        result.findings += made.locked.findings
        result.add_changes(made.locked.changes)
        result.lines.append(f"Wrote {path}: {made.files} files, {made.size / 1e9:.2f} GB.")
        result.lines.append(f"Build from it with: gpurig build-image --bundle {quote(str(path))}")
