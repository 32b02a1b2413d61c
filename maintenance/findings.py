"""Writes docs/findings.md from the registry of finding codes."""

from pathlib import Path

from gpurig.findings.registry import SOURCES, Entry, registry

PAGE = Path(__file__).parents[1] / "docs" / "findings.md"


def page() -> str:
    """Return the text that the page should have."""
    codes = "\n".join(_row(code, entry) for code, entry in sorted(registry().items()))
    sources = "\n".join(f"| {name} | {commands} |" for name, commands in SOURCES.items())
    return f"""\
# Finding codes

Every error, warning and note has one of these {len(registry())} codes. It stands in brackets after
the remedy, and is `code` in [the JSON](commands.md#json). The severity depends on the case, and the
finding itself gives the exact problem and its remedy.

`invoke tables --offline` writes this page from `gpurig/findings/codes.toml`.

## Codes

| code | meaning | [given by](#what-gives-them) |
|---|---|---|
{codes}

## What gives them

| part | runs in |
|---|---|
{sources}
"""


def _row(code: str, entry: Entry) -> str:
    text = f"{entry.meaning} {entry.details}".strip().replace("|", r"\|")
    return f"| `{code}` | {text} | {', '.join(entry.given_by)} |"
