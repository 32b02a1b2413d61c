"""Reads the keys of a mapping, and the values and lists below them."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

from gpurig.frameworks import PACKAGES
from gpurig.spec import project_values, values
from gpurig.spec.model import NONE
from gpurig.spec.problems import Problems, closest, quoted
from gpurig.spec.text import ZERO_WIDTH, normalize_name
from gpurig.spec.tree import MOST_VALUES, Node

MISSPELT = 0  # Stands for the line of a key that was suggested for a misspelt one.
_EMPTY = ("", "~", "null")
_WHOLE = r"(?s:.+)"
# The values of these keys are paths, commands or variables, and stay exactly as written. Those of
# all other keys are names and versions, and are normalized. Each step is a mapping of its own.
_PATHS = (
    *("extends", "installer", "dotfiles", "requirements", "files", "extensions"),
    *("archive", "path"),
)
_VERBATIM = (*_PATHS, "env", "tests", "run", "steps", "mounts")
# These keys take either a name or the path of a file with this suffix.
_PATH_SUFFIXES = {key: ".whl" for key, it in PACKAGES.items() if it.allows_custom_build} | {
    "base": ".tar"
}


def _variable(text: str) -> str:
    """Check NAME=value, in whose value tabs and wide or zero-width spaces are allowed."""
    name, equals, value = text.partition("=")
    name = normalize_name(name)
    project_values.variable(name + equals + normalize_name(f"={value}=")[1:-1])
    return name + equals + value


# For each list: the function that reads an item, and the pattern of one item in a value that holds
# several. A comma within a requirement's extras or marker does not end it.
LISTS: dict[str, tuple[Callable[[str], str], str]] = {
    "gpus": (values.card, r"[^,\n]+"),
    "apt": (values.apt_package, r"[^,\s]+"),
    "pip": (values.requirement, r"(?:\[[^\[\]\n]*\]|;.*|[^,\n])++"),
    "conda": (project_values.conda_package, r"[^,\n]+"),
    "requirements": (project_values.listed_path, r"[^,\n]+"),
    "without": (project_values.package_name, r"[^,\s]+"),
    "files": (project_values.listed_path, r"[^,\n]+"),
    "extensions": (project_values.listed_path, r"[^,\n]+"),
    "env": (_variable, _WHOLE),
    "imports": (project_values.module, r"[^,\s]+"),
    "tests": (project_values.command, _WHOLE),
    "run": (project_values.command, _WHOLE),
}
_COMMANDS = ("tests", "run")


def nodes_by_key(
    mapping: Node, keys: Collection[str], mistaken: Mapping[str, str], problems: Problems
) -> tuple[dict[str, Node], dict[str, int]]:
    """Return the node of each key that has a value, and the line number of each key.

    Unknown and repeated keys are added to `problems`. `mistaken` maps common wrong keys to the
    right ones.
    """
    lines: dict[str, int] = {}
    nodes: dict[str, Node] = {}
    suggested = set()
    for key_node, node in zip(mapping.children[::2], mapping.children[1::2], strict=True):
        key, line = key_node.text.lower().replace("-", "_"), key_node.line
        if key not in keys:
            guess = mistaken.get(key) or closest(key, keys)
            suggested.add(guess)
            remedy = f"Did you mean {guess}?" if guess else f"The keys are {', '.join(keys)}."
            problems.add("spec-unknown-key", line, f"Unknown key {quoted(key_node.text)}.", remedy)
        elif key in lines:
            problem = f"{key} is already set on line {lines[key]}."
            problems.add("spec-repeated-key", line, problem, "Keep one, or merge the two.")
        else:
            lines[key] = line
            if node.kind != "text" or normalize_name(node.text).lower() not in _EMPTY:
                nodes[key] = _normalized(key, node)
    return nodes, lines | {key: MISSPELT for key in suggested if key}


def _normalized(key: str, node: Node) -> Node:
    """Return the node with its names and versions normalized."""
    name = normalize_name(node.text)
    is_path = key in _PATH_SUFFIXES and name.endswith(_PATH_SUFFIXES[key]) and "://" not in name
    is_keyword = name.lower() in (NONE, *_EMPTY)
    text = node.text if (key in _VERBATIM or is_path) and not is_keyword else name
    if node.kind == "list":
        return replace(node, children=[_normalized(key, child) for child in node.children])
    return replace(node, text=text)


def read_value(key: str, node: Node, read: Callable[[str], Any], problems: Problems) -> Any:
    """Return what `read` makes of the node's text, or None after adding a problem."""
    try:
        if node.kind != "text":
            hint = "Put quotes round it." if key in _COMMANDS else "Write a plain value."
            raise values.BadValue(f"a {node.kind} does not belong here.", hint)
        return read(node.text)
    except values.BadValue as error:
        problems.add("spec-bad-value", node.line, f"{key}: {error.problem}", error.remedy)
        return None


def read_list(key: str, node: Node, problems: Problems) -> tuple[str, ...]:
    """Return a list's valid items. Commands keep their order, and other items are sorted."""
    written = [item for item in _items(key, node) if item.text.lower() != NONE]
    if len(written) > MOST_VALUES:
        problem = f"{key} holds over {MOST_VALUES:,} values."
        problems.stop("spec-limit", node.line, problem, "List only what you need directly.")
    read = [(it, read_value(key, it, LISTS[key][0], problems)) for it in written]
    if key == "env":
        _refuse_repeats([(it, value) for it, value in read if value], problems)
    items = [value for _, value in read if value is not None]
    return tuple(items if key in _COMMANDS else sorted(set(items)))


def starts_afresh(key: str, node: Node) -> bool:
    """Return whether the list holds `none`, which drops the items that the spec inherits."""
    return any(item.text.lower() == NONE for item in _items(key, node))


def _refuse_repeats(variables: list[tuple[Node, str]], problems: Problems) -> None:
    lines: dict[str, int] = {}
    for node, pair in variables:
        if (name := pair.partition("=")[0]) in lines:
            problem = f"env: {name} is already set on line {lines[name]}."
            problems.add("spec-repeated-key", node.line, problem, "Keep one.")
        lines[name] = node.line


def _items(key: str, node: Node) -> Iterator[Node]:
    """Yield each item of a list, splitting the values that hold several."""
    pattern = LISTS.get(key, (None, _WHOLE))[1]
    groups: list[list[Node]] = []
    for child in node.children if node.kind == "list" else [node]:
        if child.kind != "text":
            yield from _assignments(child) if (key, child.kind) == ("env", "mapping") else [child]
            continue
        pieces = re.findall(pattern, child.text)
        if key not in _VERBATIM or len(pieces) > 1:
            pieces = [piece.strip().strip(ZERO_WIDTH) for piece in pieces]
        for piece in pieces:
            # A comma also separates the bounds of one requirement, as in [numpy>=1.20, <2].
            if groups and pattern != _WHOLE and piece.startswith(("<", ">", "=", "!", "~=")):
                groups[-1].append(replace(child, text=piece))
            elif piece.lower() not in _EMPTY:
                groups.append([replace(child, text=piece)])
    for group in groups:
        yield replace(group[0], text=",".join(piece.text for piece in group))


def _assignments(mapping: Node) -> Iterator[Node]:
    """Yield each `NAME: value` of a mapping as NAME=value."""
    for name, value in zip(mapping.children[::2], mapping.children[1::2], strict=True):
        text = value.with_curly_quotes or value.text
        yield replace(value, text=f"{name.text}={text}", line=name.line)
