"""Asks git when the project's package list last changed."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from gpurig.lock.sources.git import run_git
from gpurig.revive.evidence import Evidence, Project

PACKAGE_LISTS = ()


def read(project: Project, earlier: Evidence) -> Evidence:
    """The files that the package list includes count too."""
    files = earlier.packages.requirements.files if earlier.packages else []
    return Evidence(day=last_commit(files or [project.package_list]))


def last_commit(files: Sequence[Path]) -> str | None:
    """Return the date of the last commit to any of the files, or None if git tracks none of them.

    In a shallow clone, this is the date of the clone's only commit.
    """
    results = [run_git(it.parent, "log", "-1", "--format=%ct", "--", it.name) for it in files]
    times = [int(it.stdout) for it in results if it.stdout.strip().isdigit()]
    return datetime.fromtimestamp(max(times), UTC).date().isoformat() if times else None
