"""Reads a spec file, reporting all of its errors at once."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gpurig.findings import BadInput
from gpurig.spec import values
from gpurig.spec.extending import MOST_ANCESTORS, find_parent, merged, rebased
from gpurig.spec.locate import shipped_specs
from gpurig.spec.model import NONE, Spec
from gpurig.spec.problems import Problems, closest, quoted
from gpurig.spec.text import clean_text
from gpurig.spec.together import check_together
from gpurig.spec.tree import MOST_VALUES, Node, parse

MOST_BYTES = 1_000_000

_SINGLE: dict[str, Callable[[str], object]] = {
    "format": values.spec_format,
    "extends": values.path,
    "cuda": values.cuda,
    "toolkit": values.toolkit,
    "installer": values.path,
    "installer_sha256": values.sha256,
    "cudnn": values.library,
    "nccl": values.library,
    "python": values.python,
    "torch": values.torch,
    "torchvision": values.torchvision,
    "tvm": values.tvm,
    "security_updates": values.switch,
    "dotfiles": values.path,
    "prefix": values.prefix,
}
# How to read an item, and what one item looks like where several were typed as one value. A comma
# within a requirement's extras or marker does not end it.
_LISTS: dict[str, tuple[Callable[[str], str], str]] = {
    "gpus": (values.card, r"[^,\n]+"),
    "apt": (values.apt_package, r"[^,\s]+"),
    "pip": (values.requirement, r"(?:\[[^\[\]\n]*\]|;.*|[^,\n])++"),
}
_KEYS = [*_SINGLE, *_LISTS]
_REQUIRED = {"cuda": "10.2", "python": "3.10"}
_MISTAKEN_KEYS = {"pytorch": "torch", "cudatoolkit": "cuda", "cards": "gpus", "packages": "pip"}
_MISSPELT = 0  # In place of a line, for a key that has already been suggested.
_EMPTY = ("", "~", "null")
_CUDA_BUILD = re.compile(r"\+cu([0-9]{1,2})([0-9])$")


@dataclass(frozen=True)
class Loaded:
    values: dict[str, Any]
    ancestors: tuple[Path, ...]  # The nearest first.

    @property
    def spec(self) -> Spec:
        return Spec(**self.values)


def load_spec(path: Path) -> Spec:
    return load_with_ancestors(path).spec


def load_with_ancestors(path: Path, children: tuple[Path, ...] = ()) -> Loaded:
    try:
        with path.open("rb") as file:
            raw = file.read(MOST_BYTES + 1)
    except OSError as error:
        remedy = "Give --spec a readable file."
        Problems(str(path)).stop("spec-missing", None, f"{error.strerror}.", remedy)
    return _parse(raw, str(path), path.parent, (*children, path.resolve()))


def parse_spec(raw: bytes, name: str, folder: Path | None = None) -> Spec:
    """With a `folder`, the paths that the spec names are looked for there too."""
    return _parse(raw, name, folder, (Path(name),)).spec


def path_in_spec(typed: str, spec_folder: Path) -> Path:
    return spec_folder / os.path.expanduser(typed)


def _parse(raw: bytes, name: str, folder: Path | None, lineage: tuple[Path, ...]) -> Loaded:
    """`lineage` is this file, after those that extend it."""
    problems = Problems(name)
    if len(raw) > MOST_BYTES:
        problems.stop("spec-limit", None, "The file is over 1 MB.", "Is this file a spec?")
    root = parse(clean_text(raw, problems), problems)
    if root is None or root.kind != "mapping":
        problem = "A spec is a set of `key: value` lines, and this file has none."
        remedy = "Start with `cuda: 10.2` and `python: 3.10`."
        problems.stop("spec-syntax", root.line if root else 1, problem, remedy)

    nodes, lines = _nodes_by_key(root, problems)
    builds = _take_cuda_builds(nodes)
    read = {key: _read(key, node, problems) for key, node in nodes.items()}
    read.pop("format", None)
    parent = Loaded({}, ())
    if typed := read.pop("extends", None):
        parent = _parent(typed, nodes["extends"].line, folder or Path(), lineage, problems)
    elif "extends" in nodes and problems.findings:
        raise problems.error()  # What it would have inherited is not known.
    afresh = [key for key in _LISTS if key in nodes and _starts_afresh(key, nodes[key])]
    whole = merged(parent.values, read, afresh)
    # A spec that others extend may leave these to them.
    for key, example in _REQUIRED.items() if len(lineage) == 1 else ():
        if key not in whole and lines.get(key) != _MISSPELT:
            line = lines.get(key, root.line)
            problems.add("spec-missing-key", line, f"{key} is not set.", f"Add `{key}: {example}`.")
    check_together(whole, nodes, builds, problems)
    if folder:
        _check_paths(read, nodes, folder, problems)
    if problems.findings:
        raise problems.error()
    return Loaded(whole, parent.ancestors)


def _parent(
    typed: str, line: int, folder: Path, lineage: tuple[Path, ...], problems: Problems
) -> Loaded:
    path = find_parent(typed, folder)
    if path is None:
        guess = closest(typed, shipped_specs())
        remedy = f"Did you mean {guess}?" if guess else "Name a shipped spec, or a file."
        problems.stop("spec-missing", line, f"extends: there is no spec {quoted(typed)}.", remedy)
    if path.resolve() in lineage:
        problem = f"extends: {quoted(typed)} leads back to this file."
        problems.stop("spec-bad-value", line, problem, "Remove one of the extends keys.")
    if len(lineage) > MOST_ANCESTORS:
        problem = f"extends: over {MOST_ANCESTORS} specs extend one another."
        problems.stop("spec-limit", line, problem, "Merge some of them.")
    try:
        parent = load_with_ancestors(path, lineage)
    except BadInput as error:
        raise BadInput(*problems.error().findings, *error.findings) from None
    return Loaded(rebased(parent.values, path.parent, folder), (path, *parent.ancestors))


def _starts_afresh(key: str, node: Node) -> bool:
    return any(item.text.lower() == NONE for item in _items(node, _LISTS[key][1]))


def _check_paths(
    read: dict[str, Any], nodes: dict[str, Node], folder: Path, problems: Problems
) -> None:
    kinds = (("dotfiles", "folder", os.path.isdir), ("installer", "file", os.path.isfile))
    for key, kind, exists in kinds:
        if read.get(key) and not exists(path_in_spec(read[key], folder)):
            problem = f"{key}: {quoted(read[key])} is not a {kind}."
            remedy = f"Name a {kind}, relative to the spec's own folder."
            problems.add("spec-bad-value", nodes[key].line, problem, remedy)


def _nodes_by_key(root: Node, problems: Problems) -> tuple[dict[str, Node], dict[str, int]]:
    """The value of each key that has one, and the line of each key."""
    lines: dict[str, int] = {}
    nodes: dict[str, Node] = {}
    suggested = set()
    for key_node, node in zip(root.children[::2], root.children[1::2], strict=True):
        key, line = key_node.text.lower().replace("-", "_"), key_node.line
        if key not in _KEYS:
            guess = _MISTAKEN_KEYS.get(key) or closest(key, _KEYS)
            suggested.add(guess)
            remedy = f"Did you mean {guess}?" if guess else f"The keys are {', '.join(_KEYS)}."
            problems.add("spec-unknown-key", line, f"Unknown key {quoted(key_node.text)}.", remedy)
        elif key in lines:
            problem = f"{key} is already set on line {lines[key]}."
            problems.add("spec-repeated-key", line, problem, "Keep one, or merge the two.")
        else:
            lines[key] = line
            if node.kind != "text" or node.text.lower() not in _EMPTY:
                nodes[key] = node
    if "extends" in suggested:
        suggested |= set(_REQUIRED)
    return nodes, lines | {key: _MISSPELT for key in suggested if key}


def _take_cuda_builds(nodes: dict[str, Node]) -> dict[str, str]:
    """Strip the +cu102 that torch.__version__ shows, and return the CUDA that it names."""
    builds: dict[str, str] = {}
    for key in ("torch", "torchvision"):
        if key in nodes and (build := _CUDA_BUILD.search(nodes[key].text)):
            builds[key] = f"{build[1]}.{build[2]}"
            nodes[key] = replace(nodes[key], text=nodes[key].text[: build.start()])
    return builds


def _read(key: str, node: Node, problems: Problems) -> Any:
    if key in _SINGLE:
        return _read_value(key, node, _SINGLE[key], problems)
    read_item, pattern = _LISTS[key]
    typed = [item for item in _items(node, pattern) if item.text.lower() != NONE]
    if len(typed) > MOST_VALUES:
        problem = f"{key} holds over {MOST_VALUES:,} values."
        problems.stop("spec-limit", node.line, problem, "List only what you need directly.")
    items = (_read_value(key, item, read_item, problems) for item in typed)
    return tuple(sorted({item for item in items if item is not None}))


def _read_value(key: str, node: Node, read: Callable[[str], Any], problems: Problems) -> Any:
    try:
        if node.kind != "text":
            raise values.BadValue(f"a {node.kind} does not belong here.", "Write a plain value.")
        return read(node.text)
    except values.BadValue as error:
        problems.add("spec-bad-value", node.line, f"{key}: {error.problem}", error.remedy)
        return None


def _items(node: Node, item: str) -> Iterator[Node]:
    groups: list[list[Node]] = []
    for child in node.children if node.kind == "list" else [node]:
        if child.kind != "text":
            yield child
            continue
        for piece in map(str.strip, re.findall(item, child.text)):
            # A comma also parts the bounds of one requirement, as in [numpy>=1.20, <2].
            if groups and piece.startswith(("<", ">", "=", "!", "~=")):
                groups[-1].append(replace(child, text=piece))
            elif piece.lower() not in _EMPTY:
                groups.append([replace(child, text=piece)])
    for group in groups:
        yield replace(group[0], text=",".join(piece.text for piece in group))
