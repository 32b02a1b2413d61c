"""How a spec's values combine with those of the spec that it extends."""

import os
import re
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from gpurig.frameworks import FRAMEWORKS, PACKAGES
from gpurig.spec.addresses import is_address
from gpurig.spec.locate import shipped_specs
from gpurig.spec.model import NONE

MOST_ANCESTORS = 20
# A key that only makes sense beside the parent's value of these others.
_DEPENDS_ON = {
    **{it.companion.key: (it.name,) for it in FRAMEWORKS if it.companion},
    "installer": ("cuda", "toolkit"),
    "installer_sha256": ("cuda", "toolkit", "installer"),
}
_WHEEL_KEYS = [key for key, it in PACKAGES.items() if it.allows_custom_build]
_KINDS = {
    "dotfiles": "folder",
    "installer": "file",
    "requirements": "file",
    "files": "file or folder",
    **dict.fromkeys(_WHEEL_KEYS, "file"),
    "base": "file",
}
# These keys name a file only with this ending.
_ENDINGS = dict.fromkeys(_WHEEL_KEYS, ".whl") | {"base": ".tar"}
_STEP_KINDS = {"archive": "file", "path": "folder"}


def find_parent(typed: str, folder: Path) -> Path | None:
    """A shipped name comes before a file of that name whose suffix was left out."""
    path = folder / os.path.expanduser(typed)
    choices = [path, shipped_specs().get(typed), Path(f"{path}.yaml"), path / "gpurig.yaml"]
    return next((choice for choice in choices if choice and os.path.isfile(choice)), None)


def merged(
    parent: dict[str, Any], child: dict[str, Any], afresh: Collection[str]
) -> dict[str, Any]:
    """Lists add to the parent's, except those that start `afresh`."""
    values = dict(parent)
    for key, others in _DEPENDS_ON.items():
        changed = any(other in child and child[other] != parent.get(other) for other in others)
        if changed and parent.get(key) != NONE:
            values.pop(key, None)
    for key, value in child.items():
        if isinstance(value, tuple) and key not in afresh:
            value = _joined(key, parent.get(key, ()), value)
        values[key] = value
    return values


def _joined(key: str, parent: tuple[Any, ...], child: tuple[Any, ...]) -> tuple[Any, ...]:
    if key == "steps":  # One that replaces the parent's takes its place in the order.
        return tuple({step.name: step for step in (*parent, *child)}.values())
    if key == "tests":
        return (*(command for command in parent if command not in child), *child)
    repeated = set() if key in ("files", "requirements") else set(map(_name, child))
    return tuple(sorted({*(item for item in parent if _name(item) not in repeated), *child}))


def _name(item: str) -> str:
    """So that the child's version of a package replaces the parent's."""
    return re.split(r"[<>=!~;\[ ]", item, maxsplit=1)[0]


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
