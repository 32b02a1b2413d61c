from invoke import Context, task

from gpurig.cli.bundle import GATHERING
from gpurig.cli.output import reported


@task(
    auto_shortflags=False,
    help=GATHERING | {"output": "The file to write. Default: NAME.cdx.json, after the spec."},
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
        from gpurig.commands.bundle import Gathering, output_path
        from gpurig.commands.sbom import write_sbom
        from gpurig.spec.project import open_project

        project = open_project(spec)
        path = output_path(project, output, ".cdx.json")
        if context.config.run.dry:
            result.lines.append(f"Would list the packages of {project.spec_path} in {path}.")
            return
        listed = write_sbom(project, path, Gathering(locked, offline, sandbox), TerminalProgress())
        result.findings += listed.findings
        result.fields |= {"sbom": str(path), "components": listed.count}
        result.add_changes(listed.changes)
        result.lines.append(f"Wrote {path}, with {listed.count} packages.")
