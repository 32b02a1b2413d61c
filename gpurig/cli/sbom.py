"""The flags and the output of `gpurig sbom`."""

from invoke import Context, task

from gpurig.cli import flags
from gpurig.cli.output import reported


@task(
    auto_shortflags=False,
    help=flags.FETCH | {"output": "The file to write. Default: NAME.cdx.json, after the spec."},
)
def sbom(
    context: Context,
    spec: str | None = None,
    output: str | None = None,
    locked: bool = False,
    offline: bool = False,
    sandbox: str | None = None,
    json: bool = False,
) -> None:
    """List a spec's packages in CycloneDX, with their hashes, package URLs and licences."""
    with reported(json) as result:
        from gpurig.cli.progress import TerminalProgress
        from gpurig.commands.sbom import plan_sbom, write_sbom
        from gpurig.layers.build_inputs import Fetcher

        project, path = plan_sbom(spec, output)
        if context.config.run.dry:
            result.lines.append(f"Would list the packages of {project.spec_path} in {path}.")
            return
        listed = write_sbom(project, path, Fetcher(locked, offline, sandbox), TerminalProgress())
        result.findings += listed.findings
        result.fields |= {"sbom": str(path), "components": listed.count}
        result.add_changes(listed.changes)
        result.lines.append(f"Wrote {path}, with {listed.count} packages.")
