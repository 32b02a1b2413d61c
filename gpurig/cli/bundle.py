from invoke import Context, task

from gpurig.cli import flags
from gpurig.cli.output import reported

# For each command that needs all of a lock's files.
GATHERING = {
    "spec": flags.SPEC,
    "locked": "Refuse a lock that is missing or out of date.",
    "offline": "Use the lock and the cache as they are, and download nothing.",
    "sandbox": flags.SANDBOX,
    "json": flags.JSON,
}


@task(
    auto_shortflags=False,
    help=GATHERING | {"output": "The file to write. Default: NAME.bundle.tar, after the spec."},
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
        from gpurig.commands import bundle as bundling
        from gpurig.spec.project import open_project

        project = open_project(spec)
        result.findings += project.findings
        path = bundling.output_path(project, output, ".bundle.tar")
        if context.config.run.dry:
            result.lines.append(f"Would bundle {project.spec_path} as {path}.")
            return
        how = bundling.Gathering(locked, offline, sandbox)
        made = bundling.make_bundle(project, path, how, TerminalProgress())
        size, files = path.stat().st_size, len(bundling.needed_files(made.lock))
        result.fields |= {"bundle": str(path), "size": size, "files": files}
        result.findings += made.findings
        result.add_changes(made.changes)
        result.lines.append(f"Wrote {path}: {files} files, {size / 1e9:.2f} GB.")
        result.lines.append(f"Build from it with: gpurig build-image --bundle {quote(str(path))}")
