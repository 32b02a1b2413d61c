"""Reads Pipenv's Pipfile, or the exact versions in its Pipfile.lock."""

import json
import re
import tomllib
from dataclasses import replace
from typing import Any

from gpurig.findings import BadInput, Finding
from gpurig.revive.evidence import Evidence, Project
from gpurig.revive.readers.install_commands import declared_lines
from gpurig.spec.requirements import MOST_BYTES
from gpurig.text import decode

PACKAGE_LISTS = ("Pipfile.lock", "Pipfile")


def read(project: Project, earlier: Evidence) -> Evidence:
    path = project.package_list
    assert path
    with path.open("rb") as file:
        text = decode(file.read(MOST_BYTES))
    is_lock = path.suffix == ".lock"
    try:
        tables = json.loads(text) if is_lock else tomllib.loads(text)
        packages = tables.get("default" if is_lock else "packages", {})
        requests = [_request(name, value) for name, value in packages.items()]
        python = tables.get("_meta", tables).get("requires", {}).get("python_version")
    except (ValueError, AttributeError, TypeError, RecursionError) as error:
        problem, remedy = f"This is not a {path.name}: {error}", "Correct it, or move it away."
        raise BadInput(Finding("bad-requirement", "error", problem, remedy, str(path))) from None
    found = declared_lines(((None, it) for it in requests), path)
    is_series = (
        isinstance(python, str)
        and python.count(".") == 1
        and re.fullmatch("[23].[0-9]{1,2}", python)
    )
    return replace(found, keys={"python": (python, project.place(path))} if is_series else {})


def _request(name: str, value: Any) -> str:
    entry = value if isinstance(value, dict) else {"version": value}
    if "git" in entry:
        return f"{name} @ git+{entry['git']}@{entry.get('ref', 'HEAD')}"
    if "path" in entry or "file" in entry:
        return f"{name} @ {entry.get('path') or entry.get('file')}"
    extras = f"[{','.join(entry['extras'])}]" if entry.get("extras") else ""
    version = "" if entry.get("version", "*") == "*" else entry["version"]
    return name + extras + version + (f"; {entry['markers']}" if "markers" in entry else "")
