"""Keeps runs in SQLite. Each result is saved as it arrives, so an interrupted run loses none."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from gpurig.bench.cases import Case, CaseResult, Run
from gpurig.findings import BadInput

FILE_NAME = "results.sqlite"
FORMAT = 1
_APPLICATION_ID = int.from_bytes(b"gpur")
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS runs (
    id INTEGER PRIMARY KEY, started TEXT NOT NULL, target TEXT NOT NULL, lock_sha256 TEXT,
    hardware TEXT NOT NULL, finished INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE IF NOT EXISTS results (
    run INTEGER NOT NULL REFERENCES runs, workload TEXT NOT NULL, device TEXT NOT NULL,
    network TEXT, batch_size INTEGER, options TEXT NOT NULL, status TEXT NOT NULL, median REAL,
    unit TEXT NOT NULL, spread REAL, samples TEXT NOT NULL, details TEXT NOT NULL, error TEXT
);
CREATE INDEX IF NOT EXISTS results_by_run ON results (run);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_AS_JSON = ("options", "samples", "details")


class Database:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def start(self, run: Run) -> int:
        """Insert a run as unfinished, and return its number."""
        inserted = self._connection.execute(
            "INSERT INTO runs (started, target, lock_sha256, hardware) VALUES (?, ?, ?, ?)",
            (run.started, run.target, run.lock_sha256, json.dumps(run.hardware)),
        )
        return inserted.lastrowid or 0

    def add(self, run: int, outcome: CaseResult) -> None:
        row = outcome.as_row()
        row |= {name: json.dumps(row[name]) for name in _AS_JSON} | {"run": run}
        places = ", ".join(f":{name}" for name in row)
        self._connection.execute(f"INSERT INTO results ({', '.join(row)}) VALUES ({places})", row)

    def finish(self, run: int) -> None:
        self._connection.execute("UPDATE runs SET finished = 1 WHERE id = ?", (run,))

    def last_run(self) -> Run | None:
        """Return the last run that finished, or None if none did."""
        last = "SELECT * FROM runs WHERE finished ORDER BY id DESC LIMIT 1"
        if (run := self._connection.execute(last).fetchone()) is None:
            return None
        rows = self._connection.execute(
            "SELECT * FROM results WHERE run = ? ORDER BY rowid", run[:1]
        )
        hardware = json.loads(run["hardware"])
        return Run(
            run["started"], run["target"], run["lock_sha256"], hardware, [*map(_case_result, rows)]
        )


def _case_result(row: sqlite3.Row) -> CaseResult:
    options, samples, details = (json.loads(row[name]) for name in _AS_JSON)
    case = Case(row["workload"], row["device"], row["network"], row["batch_size"], options)
    return CaseResult(case, row["status"], row["unit"], samples, details, row["error"])


@contextmanager
def open_database(path: Path, writing: bool) -> Iterator[Database]:
    """Open a database of results. For writing, it is created if it does not exist."""
    address = f"{path.absolute().as_uri()}?mode={'rwc' if writing else 'ro'}"
    try:
        with closing(sqlite3.connect(address, 60, uri=True, isolation_level=None)) as connection:
            connection.row_factory = sqlite3.Row
            owner, version, tables = (
                connection.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("application_id", "user_version", "schema_version")
            )
            if writing and not tables:
                connection.executescript(_SCHEMA)
            elif owner != _APPLICATION_ID:
                raise sqlite3.DatabaseError("it does not hold gpurig's results")
            elif version > FORMAT:
                raise sqlite3.DatabaseError(f"its format, {version}, needs a later gpurig")
            yield Database(connection)
    except sqlite3.Error as error:
        remedy = "Name the --output folder of an earlier run, or a new folder."
        raise BadInput.of("bad-results", f"Cannot use {path}: {error}.", remedy) from None
