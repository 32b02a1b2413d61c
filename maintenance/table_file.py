"""Writes a derived table as JSON with one row on each line, so that a change reads as a diff."""

import json
from collections.abc import Mapping
from pathlib import Path


def write_table(path: Path, source: str, **sections: Mapping[str, object]) -> None:
    """Write each section as an object of rows, after `source`, which says where they came from."""
    parts = [f'"source": {json.dumps(source)}']
    for name, rows in sections.items():
        lines = ",\n".join(f"  {json.dumps(key)}: {json.dumps(row)}" for key, row in rows.items())
        parts.append(f'"{name}": {{\n{lines}\n}}')
    path.write_text("{\n" + ",\n".join(parts) + "\n}\n")
