"""gpurig's commands, and those that only a checkout has."""

import os
import subprocess
import sys
from pathlib import Path

from invoke import Collection, Context, Exit, task

from gpurig.cli.program import TASKS


def _run(context: Context, program: str, *arguments: str) -> None:
    command = [str(Path(sys.executable).with_name(program)), *arguments]
    if context.config.run.dry:
        print(*command)
        return
    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    if status := subprocess.run(
        command, cwd=Path(__file__).parent, env=os.environ | path
    ).returncode:
        raise Exit(code=status)


@task(
    auto_shortflags=False,
    help={
        "slow": "Run the slow tier instead: real builds from nothing.",
        "require_gpu": "Fail the tests that need a GPU, where they would be skipped.",
    },
)
def test(context: Context, slow: bool = False, require_gpu: bool = False) -> None:
    """Run the tests. They build and verify the default image."""
    chosen = ["tests/slow"] if slow else ["--numprocesses=2", "--dist=loadgroup"]
    _run(context, "pytest", *chosen, *["--require-gpu"] * require_gpu)


@task
def lint(context: Context) -> None:
    """Run ruff on all code, mypy and import-linter on the source, and ansible-lint."""
    _run(context, "ruff", "check")
    _run(context, "ruff", "format", "--check")
    _run(context, "mypy")
    # Apart, since a module and its action plugin share a name.
    for folder in sorted({path.parent for path in Path(__file__).parent.glob("ansible/**/*.py")}):
        _run(context, "mypy", *map(str, folder.glob("*.py")))
    _run(context, "lint-imports")
    _run(context, "ansible-lint", "-q", "--project-dir", "ansible", "ansible")


@task(auto_shortflags=False, help={"offline": "Only write docs/matrix.md from the tables."})
def tables(context: Context, offline: bool = False) -> None:
    """Derive the tables of wheels and cards again, and the docs page that shows them."""
    _run(context, "python", "-m", "maintenance", *(["--offline"] if offline else []))


namespace = Collection(*TASKS, test, lint, tables)
