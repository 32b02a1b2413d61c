"""The flags and the output of `gpurig init`."""

from invoke import Context, task

from gpurig.cli import flags
from gpurig.cli.output import reported
from gpurig.frameworks import CATALOGS
from gpurig.paths import user_path


@task(
    auto_shortflags=False,
    iterable=["gpu"],
    help={
        "gpu": f"{flags.GPU} Default: this machine's.",
        "from_": "Infer it from this project's folder, requirements.txt or environment.yml.",
        "framework": f"The one to choose the stack for: {', '.join(it.name for it in CATALOGS)}. "
        "Default: the first.",
        "cuda": "Stay within this release, as in 10 or 10.1.",
        "driver": f"{flags.DRIVER} Default: any, or without --gpu this machine's.",
        "output": "Where to write it; - is standard output. Default: gpurig.yaml.",
        "json": flags.JSON,
    },
)
def init(
    context: Context,
    gpu: list[str] | None = None,
    cuda: str | None = None,
    driver: str | None = None,
    output: str = "gpurig.yaml",
    json: bool = False,
    from_: str | None = None,
    framework: str | None = None,
) -> None:
    """Write a spec with the newest stack that works on some cards, or for an old project."""
    with reported(json) as result:
        from gpurig.commands.init import plan_init, save_new

        project = None if from_ is None else user_path(from_)
        draft = plan_init(project, gpu or [], cuda, driver, user_path(output), framework)
        result.findings += draft.findings
        result.fields |= {"spec": None, "text": draft.text}
        if output == "-":
            result.lines.append(draft.text.rstrip())
        elif context.config.run.dry:
            result.lines.append(f"Would write {draft.summary} to {output}.")
        else:
            path = save_new(user_path(output), draft.text)
            result.fields["spec"] = str(path)
            result.lines.append(f"Wrote {path}: {draft.summary}.")
