"""Reads a spec's `run` section, which says how the image is used and is no part of the image."""

import ipaddress
import os
import posixpath
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeVar

from gpurig.paths import user_path
from gpurig.spec import project_values
from gpurig.spec.fields import nodes_by_key, read_value
from gpurig.spec.problems import Problems, quoted
from gpurig.spec.text import normalize_name
from gpurig.spec.tree import Node
from gpurig.spec.values import BadValue

LOOPBACK = "127.0.0.1"
KEYS = ("mounts", "ports", "env", "commands")
_MISTAKEN_KEYS = {"volumes": "mounts", "environment": "env", "scripts": "commands"}
_Value = TypeVar("_Value")


@dataclass(frozen=True)
class Mount:
    source: Path
    place: str
    read_only: bool = False


@dataclass(frozen=True)
class Port:
    address: str
    outside: int
    inside: int

    def __str__(self) -> str:
        address = f"[{self.address}]" if ":" in self.address else self.address
        return f"{address}:{self.outside}:{self.inside}"

    @property
    def is_private(self) -> bool:
        return ipaddress.ip_address(self.address).is_loopback


@dataclass(frozen=True)
class RunSettings:
    mounts: tuple[Mount, ...] = ()
    ports: tuple[Port, ...] = ()
    # A variable without a value takes the one that it has where gpurig runs.
    env: Mapping[str, str | None] = field(default_factory=dict)
    commands: Mapping[str, str] = field(default_factory=dict)


def mount(text: str, folder: Path) -> Mount:
    """Read FOLDER[:/PLACE][:ro]. Without a place, the folder has the same path as on the host."""
    source, place, read_only = text, None, False
    if "\0" not in text and not os.path.exists(folder / user_path(text)):
        read_only = text.endswith(":ro")
        source, separator, rest = re.sub(r":r[ow]$", "", text).partition(":/")
        place = posixpath.normpath(f"/{rest.lstrip('/')}") if separator else None
    if not source or "\0" in text or place == "/":
        remedy = "Give FOLDER, FOLDER:/place or FOLDER:/place:ro."
        raise BadValue(f"{quoted(text)} is not a mount.", remedy)
    path = Path(os.path.abspath(folder.resolve() / user_path(source)))
    return Mount(path, place or str(path), read_only)


def port(text: str) -> Port:
    """Read [[ADDRESS:]OUTSIDE:]INSIDE."""
    found = re.fullmatch(
        r"(?:(?:\[?([^\]]+)\]?:)?([0-9]{1,5}):)?([0-9]{1,5})", normalize_name(text)
    )
    with suppress(ValueError):
        if found and all(0 < int(it) < 65536 for it in found.groups()[1:] if it):
            address = str(ipaddress.ip_address(found[1] or LOOPBACK))
            return Port(address, int(found[2] or found[3]), int(found[3]))
    remedy = "Write it like 6006, 7000:6006, or for other machines too 0.0.0.0:7000:6006."
    raise BadValue(f"{quoted(text)} is not a port.", remedy)


def variable(text: str) -> tuple[str, str | None]:
    """Read NAME or NAME=VALUE."""
    name, equals, value = text.partition("=")
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,199}", name := normalize_name(name)):
        raise BadValue(f"{quoted(name)} cannot name a variable.", "Write NAME or NAME=VALUE.")
    return name, project_values.command(value) if equals else None


def read_run_settings(node: Node, folder: Path, problems: Problems) -> RunSettings:
    if node.kind != "mapping":
        remedy = f"Put {', '.join(KEYS)} below it. Commands of the build go under steps."
        problems.add("spec-bad-value", node.line, "run: this is a set of keys.", remedy)
        return RunSettings()
    nodes, _ = nodes_by_key(node, KEYS, _MISTAKEN_KEYS, problems)
    return RunSettings(
        _each("mounts", nodes, partial(mount, folder=folder), problems),
        _each("ports", nodes, port, problems),
        dict(_each("env", nodes, variable, problems)),
        _commands(nodes.get("commands"), problems),
    )


def _each(
    key: str, nodes: Mapping[str, Node], read: Callable[[str], _Value], problems: Problems
) -> tuple[_Value, ...]:
    node = nodes.get(key, Node("list", 0))
    items = []
    for item in node.children if node.kind == "list" else [node]:
        is_pairs = key == "env" and item.kind == "mapping"
        pairs = zip(item.children[::2], item.children[1::2], strict=False) if is_pairs else ()
        items += [_assignment(*it) for it in pairs] or [item]
    return tuple(filter(None, (read_value(key, it, read, problems) for it in items)))


def _assignment(name: Node, value: Node) -> Node:
    """As in a Compose file, a name with nothing after its colon is passed through."""
    has_value = value.text or value.is_quoted
    return Node(value.kind, name.line, f"{name.text}={value.text}" if has_value else name.text)


def _commands(node: Node | None, problems: Problems) -> dict[str, str]:
    if node and node.kind != "mapping":
        problem = "commands: each has a name."
        problems.add("spec-bad-value", node.line, problem, "Write `train: python train.py`.")
    pairs = node.children if node and node.kind == "mapping" else []
    commands = {}
    for name, value in zip(pairs[::2], pairs[1::2], strict=True):
        if name.text in commands or not re.fullmatch(r"\w[\w.:-]*", name.text):
            problem = f"commands: {quoted(name.text)} is repeated, or is not one word."
            problems.add("spec-bad-value", name.line, problem, "Rename it.")
        commands[name.text] = read_value("run", value, project_values.command, problems)
        if not (value.children or value.text.strip()):
            problem = f"commands: {quoted(name.text)} has nothing to run."
            problems.add("spec-bad-value", name.line, problem, "Write its command after the colon.")
    return commands
