"""How a spec's values combine with those of the spec that it extends."""

import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from gpurig.spec.locate import shipped_specs
from gpurig.spec.model import NONE

MOST_ANCESTORS = 20
# A key that only makes sense beside the parent's value of these others.
_DEPENDS_ON = {
    "torchvision": ("torch",),
    "installer": ("cuda", "toolkit"),
    "installer_sha256": ("cuda", "toolkit", "installer"),
}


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
