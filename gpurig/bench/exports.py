"""Formats a run as JSON and as CSV."""

import csv
import io
import json
from typing import Any

from gpurig.bench.cases import Run
from gpurig.bench.database import FORMAT

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def as_data(run: Run) -> dict[str, Any]:
    about = {name: value for name, value in vars(run).items() if name != "outcomes"}
    return {"format": FORMAT, **about, "results": [it.as_row() for it in run.outcomes]}


def as_csv(run: Run) -> str:
    about = {"started": run.started, "machine": run.machine, "lock_sha256": run.lock_sha256}
    rows, text = [result.as_row() | about for result in run.outcomes], io.StringIO()
    writer = csv.writer(text)
    writer.writerows([list(row) for row in rows[:1]] + [map(_cell, row.values()) for row in rows])
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False)
    # The quote stops a spreadsheet from running the text as a formula.
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
