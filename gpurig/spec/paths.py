"""The paths on this machine that a spec's values name."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from gpurig.spec.addresses import is_address

_KINDS = {
    "dotfiles": "folder",
    "installer": "file",
    "requirements": "file",
    "files": "file or folder",
    "tvm": "file",
    "base": "file",
}
# These keys name a file only with this ending.
_ENDINGS = {"tvm": ".whl", "base": ".tar"}
_STEP_KINDS = {"archive": "file", "path": "folder"}


def local_paths(values: dict[str, Any]) -> list[tuple[str, str, str]]:
    """The key, the path as typed, and what it must be."""
    found = []

    def note(key: str, path: str, kind: str) -> str:
        found.append((key, path, kind))
        return path

    _with_paths(values, note)
    return found


def rebased(values: dict[str, Any], own_folder: Path, childs_folder: Path) -> dict[str, Any]:
    """With its relative paths as the child would write them."""

    def moved(key: str, path: str, kind: str) -> str:
        if path.startswith(("/", "~")):
            return path
        return os.path.relpath(own_folder.resolve() / path, childs_folder.resolve())

    return _with_paths(values, moved)


def _with_paths(values: dict[str, Any], change: Callable[[str, str, str], str]) -> dict[str, Any]:
    def one(key: str, value: Any, kind: str) -> Any:
        if isinstance(value, tuple):
            return tuple(sorted(one(key, item, kind) for item in value))
        is_path = value and not is_address(value) and value.endswith(_ENDINGS.get(key, ""))
        return change(key, value, kind) if is_path else value

    changed = {key: one(key, values[key], kind) for key, kind in _KINDS.items() if key in values}
    if "steps" in values:
        changed["steps"] = tuple(
            replace(it, **{k: one("steps", getattr(it, k), v) for k, v in _STEP_KINDS.items()})
            for it in values["steps"]
        )
    return values | changed
