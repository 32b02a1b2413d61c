"""The flags and the output of `gpurig revive`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from invoke import Context, task

from gpurig.cli import flags
from gpurig.cli.output import Result, reported
from gpurig.findings import has_errors

if TYPE_CHECKING:
    from gpurig.commands.revive import Revival, RevivePlan


@task(
    auto_shortflags=False,
    iterable=["gpu"],
    help={
        "from_": "The project's folder, or a git address to clone here. Default: this folder.",
        "gpu": f"{flags.GPU} Default: this machine's.",
        "tag": "The image's tag. Default: gpurig:FOLDER.",
        "run": "A command that must succeed in the project's folder, with no network.",
        "cuda": "Stay within this release, as in 10 or 10.1.",
        "driver": f"{flags.DRIVER} Default: any, or without --gpu this machine's.",
        "sandbox": flags.SANDBOX,
        "json": flags.JSON,
    },
)
def revive(
    context: Context,
    from_: str = ".",
    gpu: list[str] | None = None,
    tag: str | None = None,
    run: str | None = None,
    cuda: str | None = None,
    driver: str | None = None,
    sandbox: str | None = None,
    json: bool = False,
) -> None:
    """Take an old project to a spec, a lock, and a verified image in which its code loads."""
    with reported(json, diagnosed=False) as result:
        from gpurig.cli.progress import TerminalProgress
        from gpurig.commands import revive as command
        from gpurig.credentials import redact

        options = command.ReviveOptions(from_, gpu or [], cuda, driver, tag, run, sandbox)
        command.check_options(options)
        if context.config.run.dry and options.address:
            result.lines.append(f"Would clone {redact(options.address)} and revive it.")
            return
        progress = TerminalProgress()
        plan = command.plan_revive(options, progress)
        result.findings += plan.findings
        if not context.config.run.dry:
            _add_revival(result, plan, command.revive(plan, progress))
        elif plan.draft:
            result.findings += plan.draft.findings
            result.fields |= {"spec": None, "text": plan.draft.text()}
            result.lines.append(
                f"Would write {plan.draft.summary} to {plan.spec_path}, and try it."
            )
        else:
            result.lines.append(f"Would try {plan.spec_path} as it is.")


def _add_revival(result: Result, plan: "RevivePlan", revival: "Revival") -> None:
    from gpurig.revive.report import trial_findings, what_changed, what_works

    best = revival.best
    draft, trial, built = best.draft, best.trial, best.built
    drafted = draft.findings if draft else []
    # The spec's comments have the notes on single lines, of which a conda export gives hundreds.
    result.findings += [it for it in drafted if it.severity != "note" or not it.file]
    result.findings += [*best.errors, *(trial_findings(trial) if trial else ())]
    result.fields |= {
        "spec": str(plan.spec_path),
        "image": built.tag if built else None,
        "id": built.id if built else None,
        "attempts": revival.attempts,
        "repairs": [vars(it) for it in best.repairs],
        "files": [
            {"file": it.subject, "status": it.status, "wants": it.wants, "error": it.error or None}
            for it in (trial.files if trial else ())
        ],
    }
    if built and built.report:
        result.findings += built.findings
        result.add_report(built.report)
    if trial and trial.obstacle:
        result.diagnosis += revival.dead_end

    stack = f": {draft.summary}" if draft else ", which is yours and was not changed"
    rows = [("Spec", f"{plan.spec_path}{stack}")]
    if built and trial:
        size = sum(layer["size"] for layer in built.layers) / 1e9
        rows += [("Image", f"{built.archive or built.tag}, {size:.2f} GB")]
        rows += [("Works", what_works(trial))]
    rows += [("Changed", it) for it in (*what_changed(drafted), *map(str, best.repairs))]
    if built and built.report and built.report.gpu == "not-run":
        rows += [
            ("Unproven", "Nothing ran on a GPU. On the card, `gpurig verify --require-gpu` does.")
        ]
    rows += [("Next", _next_command(plan, has_errors(result.findings)))]
    previous = None
    for label, text in rows:
        result.lines.append(f"{'' if label == previous else label + ':':<10}{text}")
        previous = label


def _next_command(plan: "RevivePlan", has_failed: bool) -> str:
    folder, tag = plan.project.folder, plan.options.tag
    enter = "" if folder.resolve() == Path.cwd() else f"cd {shlex.quote(str(folder))} && "
    if has_failed:
        return f"mend the error above in the spec, and run `{enter}gpurig revive`"
    return f"{enter}gpurig shell" + (f" --image {shlex.quote(tag)}" if tag else "")
