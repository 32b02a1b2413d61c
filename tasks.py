"""gpurig's commands, and those that only a checkout has."""

import os
import subprocess
import sys
from pathlib import Path

from invoke import Collection, Context, Exit, task

from gpurig.cli.program import TASKS

SLOW_AREAS = sorted(
    path.name for path in Path(__file__).parent.glob("tests/slow/[a-z]*") if path.is_dir()
)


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
    # Invoke refuses an optional value that is also a task's name, as `revive` is. A list takes any.
    iterable=["slow"],
    help={
        "quick": "Run only the fast tests, which need no network, Docker engine or root.",
        "slow": f"Run one area's real builds instead: {', '.join(SLOW_AREAS)}. "
        "Without an area, run them all.",
        "require_gpu": "Fail the tests that need a GPU, where they would be skipped.",
    },
)
def test(
    context: Context, quick: bool = False, slow: list[str] | None = None, require_gpu: bool = False
) -> None:
    """Run the unit and integration tests. They build and verify the default image."""
    areas = slow or []
    is_slow = bool(areas) or "--slow" in sys.argv
    if quick and is_slow:
        raise Exit("error: --quick and --slow are different tiers. Choose one.", code=2)
    for area in areas:
        if area not in SLOW_AREAS:
            raise Exit(f"error: no slow area {area!r}. The areas: {', '.join(SLOW_AREAS)}.", code=2)
    if is_slow:
        chosen = [*([f"tests/slow/{area}" for area in areas] or ["tests/slow"]), "--durations=10"]
    else:
        chosen = ["tests/unit", "--quick"] if quick else []
    in_two_processes = ["--numprocesses=2", "--dist=loadgroup"]
    _run(context, "pytest", *chosen, *in_two_processes, *["--require-gpu"] * require_gpu)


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


@task(auto_shortflags=False, help={"offline": "Only write the generated pages and the schema."})
def tables(context: Context, offline: bool = False) -> None:
    """Derive the tables of wheels and cards again, and write the generated docs pages."""
    _run(context, "python", "-m", "maintenance", *(["--offline"] if offline else []))


namespace = Collection(*TASKS, test, lint, tables)
