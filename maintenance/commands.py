"""Writes the part of docs/commands.md that the commands' own help holds."""

from pathlib import Path

from invoke import Collection

from gpurig.cli.guide import GROUPS
from gpurig.cli.program import TASKS

PAGE = Path(__file__).parents[1] / "docs" / "commands.md"
_MARK = "<!-- `invoke tables --offline` writes the rest of this page from the commands' help. -->"


def page() -> str:
    """Return the text that the page should have."""
    tasks = Collection(*TASKS)
    flags = {it.name: it.help_tuples() for it in tasks.to_contexts()}
    parts = [PAGE.read_text().partition(_MARK)[0] + _MARK]
    for group, usages in GROUPS.items():
        parts.append(f"## {group}")
        for name, usage in usages.items():
            rows = (f"| `{flag}` | {_cell(meaning or '')} |" for flag, meaning in flags[name])
            parts += [
                f"### {name}",
                str(tasks[name].__doc__).strip(),
                f"```sh\ngpurig {name} {usage.example}\n```",
                "\n".join(["| flag | meaning |", "|---|---|", *rows]),
            ]
    return "\n\n".join(parts) + "\n"


def _cell(text: str) -> str:
    return text.replace("|", r"\|")
