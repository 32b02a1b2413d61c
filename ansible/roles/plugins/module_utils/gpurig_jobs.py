"""Finds the processes that have loaded a program or a library of an environment."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path


def jobs_using(trees: Sequence[str]) -> list[str]:
    """Returns the name and ID of each such process that this user may inspect."""
    jobs, starts = [], [os.fsencode(f" {tree}/") for tree in trees]
    for process in sorted(Path("/proc").glob("[0-9]*"), key=lambda it: int(it.name)):
        with suppress(OSError):
            mapped = (process / "maps").read_bytes()
            if any(start in mapped for start in starts):
                name = (process / "comm").read_text(errors="replace").strip()
                jobs.append(f"{name} ({process.name})")
    return jobs
