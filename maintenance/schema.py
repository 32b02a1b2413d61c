"""Writes the JSON Schema of a spec, from its model, for editors."""

import json
import re
from dataclasses import fields
from pathlib import Path
from typing import Any

from gpurig import shipped
from gpurig.spec import run_settings
from gpurig.spec.load import KEYS
from gpurig.spec.model import Spec, Step
from gpurig.toolkits import TOOLKITS

FILE = shipped.SCHEMA
_PAGE = Path(__file__).parents[1] / "docs/spec.md"
# An editor's YAML reader takes 3.10 for a number, and `true` and an empty value for what they are.
_VALUE: dict[str, Any] = {"type": ["string", "number", "boolean", "null"]}
_LIST = {"anyOf": [_VALUE, {"type": "array", "items": _VALUE}]}
_VARIABLES = {"anyOf": [_VALUE, {"type": ["array", "object"]}]}


def _mapping(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _properties(model: Any) -> dict[str, Any]:
    return {it.name: _LIST if it.default == () else _VALUE for it in fields(model)}


def _descriptions() -> dict[str, str]:
    """Take each key's from the manual's table of keys."""
    rows = re.findall(r"(?m)^\| ((?:`\w+`(?:, )?)+) \| (.+) \| (.+) \|$", _PAGE.read_text())
    return {
        key: re.sub(r"\[([^\]]+)\]\([^)]+\)", r"\1", f"{value}. Left out: {usual}.")
        for keys, value, usual in reversed(rows)
        for key in re.findall(r"\w+", keys)
    }


def text() -> str:
    step = _mapping(_properties(Step)) | {"required": ["name", "run"]}
    run = dict.fromkeys(run_settings.KEYS, _LIST) | {"env": _VARIABLES}
    shapes = dict.fromkeys(KEYS, _VALUE) | _properties(Spec)
    shapes |= {
        "toolkit": {"enum": list(TOOLKITS)},
        "env": _VARIABLES,
        "steps": {"anyOf": [_VALUE, step, {"type": "array", "items": {"anyOf": [_VALUE, step]}}]},
        "run": _mapping(run | {"commands": {"type": "object", "additionalProperties": _VALUE}}),
    }
    said = _descriptions()
    schema = _mapping({key: {"description": said[key], **shapes[key]} for key in KEYS})
    head = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "gpurig spec"}
    return json.dumps(head | schema, indent=1) + "\n"
