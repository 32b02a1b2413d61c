"""The flags and the output of `gpurig add` and `gpurig remove`."""

import difflib
from typing import TYPE_CHECKING

from invoke import Context, task

from gpurig.cli import flags
from gpurig.cli.output import Result, reported
from gpurig.findings import BadInput

if TYPE_CHECKING:
    from gpurig.commands.add import Edit

_HELP = {
    "apt": "The packages are Debian's.",
    "conda": "The packages are conda-forge's.",
    "spec": flags.NEAREST_SPEC,
    "sandbox": flags.SANDBOX,
    "json": flags.JSON,
}


@task(auto_shortflags=False, help=dict(_HELP))
def add(
    context: Context,
    apt: bool = False,
    conda: bool = False,
    spec: str | None = None,
    sandbox: str | None = None,
    json: bool = False,
) -> None:
    """Add packages to the spec, by default from PyPI, and relock with the other pins held."""
    with reported(json) as result:
        from gpurig.commands.add import plan_add

        _apply(context, plan_add(spec, _key(apt, conda) or "pip", flags.words()), sandbox, result)


@task(auto_shortflags=False, help=dict(_HELP))
def remove(
    context: Context,
    apt: bool = False,
    conda: bool = False,
    spec: str | None = None,
    sandbox: str | None = None,
    json: bool = False,
) -> None:
    """Remove packages from the spec, and relock with the other pins held."""
    with reported(json) as result:
        from gpurig.commands.add import LIST_KEYS, plan_remove

        keys = [key] if (key := _key(apt, conda)) else LIST_KEYS
        _apply(context, plan_remove(spec, keys, flags.words()), sandbox, result)


def _key(apt: bool, conda: bool) -> str | None:
    if apt and conda:
        raise BadInput.of(
            "bad-flag", "--apt and --conda are two lists.", "Run one command for each."
        )
    return "apt" if apt else "conda" if conda else None


def _apply(context: Context, edit: "Edit", sandbox: str | None, result: Result) -> None:
    from gpurig.cli.progress import TerminalProgress
    from gpurig.commands.add import apply
    from gpurig.text import decode

    path = edit.project.spec_path
    old = decode(path.read_bytes()).splitlines()
    lines = [it for it in difflib.ndiff(old, edit.text.splitlines()) if it[0] in "+-"]
    result.fields |= {"spec": str(path), "text": edit.text}
    if not context.config.run.dry:
        locked = apply(edit, sandbox, TerminalProgress())
        result.findings += locked.findings
        result.add_changes(locked.changes)
    verb = "Would change" if context.config.run.dry else "Changed"
    result.lines += (
        [f"{verb} {path}:", *(f"  {it}" for it in lines)]
        if lines
        else [f"{path} has that already."]
    )
