"""Finds the processes that run a program of an environment."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path


def jobs_using(prefix: str) -> list[str]:
    """Returns the name and ID of each such process that this user may inspect."""
    jobs = []
    for process in sorted(Path("/proc").glob("[0-9]*"), key=lambda it: int(it.name)):
        with suppress(OSError):
            if os.readlink(process / "exe").startswith(f"{prefix}/"):
                name = (process / "comm").read_text(errors="replace").strip()
                jobs.append(f"{name} ({process.name})")
    return jobs
