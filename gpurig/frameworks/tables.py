"""Reads the frameworks' data files."""

import json
import tomllib
from functools import cache
from pathlib import Path
from typing import Any

DATA = Path(__file__).parent / "data"


@cache
def framework_table(name: str) -> dict[str, Any]:
    """A framework's table, which is kept by hand."""
    with (DATA / f"{name}.toml").open("rb") as file:
        return tomllib.load(file)


@cache
def published_wheels() -> dict[str, Any]:
    """PyPI's wheels by distribution and version, as `invoke tables` derived them."""
    return dict(json.loads((DATA / "wheels.json").read_bytes()))


def device_source(name: str) -> str:
    """The text of a script in the `device` folder."""
    return (Path(__file__).parent / "device" / f"{name}.py").read_text(encoding="utf-8")
