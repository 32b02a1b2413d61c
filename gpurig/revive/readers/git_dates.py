"""Asks git when the project's package list, and its code, last changed."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from gpurig.git import run_git
from gpurig.revive.evidence import Evidence, Project

PACKAGE_LISTS = ()


def read(project: Project, earlier: Evidence) -> Evidence:
    """The project's date is that of its main list and the files that it includes, if it has one."""
    files = earlier.packages.requirements.files if earlier.packages else []
    last_day = _last_commit_in(project.folder, "*.py", "*.ipynb")
    listed = last_commit(files or [project.package_list]) if project.package_list else None
    return Evidence(day=listed if project.package_list else last_day, last_day=last_day)


def last_commit(files: Sequence[Path]) -> str | None:
    """Return the date of the last commit to any of the files, or None if git tracks none of them.

    In a shallow clone, this is the date of the clone's only commit.
    """
    return max(filter(None, (_last_commit_in(it.parent, it.name) for it in files)), default=None)


def _last_commit_in(folder: Path, *patterns: str) -> str | None:
    # A repository's own settings could make `git log` run a program to check a signature.
    log = ("log", "--no-show-signature", "-1", "--format=%ct")
    time = run_git(folder, *log, "--", *patterns).stdout.strip()
    return datetime.fromtimestamp(int(time), UTC).date().isoformat() if time.isdigit() else None
