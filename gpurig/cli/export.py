"""The flags and the output of `gpurig export`."""

from invoke import Context, task

from gpurig.cli import flags
from gpurig.cli.output import reported
from gpurig.findings import Finding


@task(
    auto_shortflags=False,
    help={
        "format": "devcontainer, compose, conda, requirements, or schema for that of any spec.",
        "output": "Write to this file. Default: standard output.",
        "spec": flags.NEAREST_SPEC,
        "json": flags.JSON,
    },
)
def export(
    context: Context,
    format: str | None = None,
    output: str | None = None,
    spec: str | None = None,
    json: bool = False,
) -> None:
    """Write the project's pins for VS Code, Compose, conda or pip."""
    with reported(json) as result:
        from gpurig.commands.export import plan_export, save

        path = flags.path(output)
        document = plan_export(spec, format, path)
        problem = f"This format cannot carry: {'; '.join(document.lost)}."
        note = Finding("not-exported", "note", problem, "The file's first lines say so too.")
        result.findings += [note] if document.lost else []
        result.fields |= {"text": document.text, "output": output}
        if path is None:
            result.lines.append(document.text.removesuffix("\n"))
        elif context.config.run.dry:
            result.lines.append(f"Would write {path}.")
        else:
            save(document, path)
            result.lines.append(f"Wrote {path}.")
