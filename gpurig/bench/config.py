"""Reads a benchmark's config, reporting all of its errors at once."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from gpurig.bench.cases import CPU, Case
from gpurig.bench.workloads import BUILT_IN, Workload, users_workload, whole_number
from gpurig.paths import user_path
from gpurig.spec.load import MOST_BYTES
from gpurig.spec.problems import Problems, closest, quoted
from gpurig.spec.tree import Node, parse
from gpurig.spec.values import BadValue
from gpurig.text import decode

QUICK = Path(__file__).with_name("quick.yaml")
MOST_CASES = 1000
_CODE = "bad-config"
_SETTINGS = {
    "format": whole_number(1, 1),
    "warmup": whole_number(0, 10_000),
    "repeats": whole_number(3, 10_000),
    "timeout": whole_number(1, 3600),
}
_DEFAULTS = {"warmup": 2, "repeats": 10, "timeout": 600}


@dataclass(frozen=True)
class Job:
    """A case, with the settings to time it by and its line in the config."""

    case: Case
    workload: Workload
    warmup: int
    repeats: int
    timeout: int
    line: int


def device(text: str) -> str:
    """Return a device's name as cpu or gpu:N. cuda is another name for gpu."""
    found = re.fullmatch(r"cpu|(?:gpu|cuda)(?::([0-9]{1,3}))?", text.lower())
    if found is None:
        raise BadValue(f"{quoted(text)} is not a device.", "Write gpu, gpu:1 or cpu.")
    return CPU if found[0] == CPU else f"gpu:{int(found[1] or 0)}"


# The keys that every workload takes, and whose values are combined into cases.
_AXES: dict[str, Callable[[str], Any]] = {
    "devices": device,
    "batch_sizes": whole_number(1, 10**8),
    "networks": str,
}


_OWN_KEYS = (*_SETTINGS, *_AXES)
_NUMBER = re.compile(r"[-+]?((0|[1-9]\d{0,17})(\.\d*)?|\.\d+)(e[-+]?\d\d?)?", re.A | re.I)
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}


def load_config(path: Path, only_device: str | None) -> list[Job]:
    """Return a job for each distinct case. `only_device` replaces the config's devices."""
    problems = Problems(str(path))
    try:
        with path.open("rb") as file:
            raw = file.read(MOST_BYTES + 1)
    except OSError as error:
        problems.stop(_CODE, None, f"{error.strerror}.", "Give --config a readable file.")
    if len(raw) > MOST_BYTES:
        problems.stop(_CODE, None, "The file is over 1 MB.", "Is this file a config?")
    reader = _Reader(path.parent, only_device, problems)
    jobs = reader.jobs(parse(decode(raw), problems))
    if problems.findings:
        raise problems.error()
    return list({job.case.label: job for job in jobs}.values())


@dataclass
class _Reader:
    folder: Path
    only_device: str | None
    problems: Problems
    count: int = 0

    def jobs(self, root: Node | None) -> list[Job]:
        nodes = self._mapping(root) if root and root.kind == "mapping" else {}
        listed = nodes.pop("workloads", None)
        shared = self._values(nodes, {}, also="workloads")
        entries = [] if listed is None else listed.children if listed.kind == "list" else [listed]
        if not entries:
            remedy = f"Add `workloads: [{', '.join(BUILT_IN)}]`."
            self.problems.add(_CODE, root.line if root else 1, "There are no workloads.", remedy)
        return _with_distinct_names([job for it in entries for job in self._entry(it, shared)])

    def _entry(self, entry: Node, shared: dict[str, list[Any]]) -> list[Job]:
        """Return a workload's jobs: one for each combination of the values in its lists."""
        nodes = self._mapping(entry) if entry.kind == "mapping" else {"name": entry}
        typed = {_key(it.text): it.text for it in entry.children[::2]}
        named = nodes.pop("name", None) or nodes.pop("file", None) or Node("text", entry.line)
        workloads = self._read("name", named, self._workload)
        if len(workloads) != 1:
            if workloads:
                self.problems.add(_CODE, named.line, "This names several.", "Give each an entry.")
            return []
        [workload] = workloads
        values = dict(shared)
        if workload.source is not None:
            values |= {
                typed[key]: _choices(it) for key, it in nodes.items() if key not in _OWN_KEYS
            }
        known = {
            key: it for key, it in nodes.items() if workload.source is None or key in _OWN_KEYS
        }
        values |= self._values(known, workload.options)
        takes_networks = workload.default_network or (workload.source and "networks" in nodes)
        options = {key: it for key, it in values.items() if key not in (*_SETTINGS, *_AXES)}
        axes: list[list[Any]] = [
            [self.only_device] if self.only_device else values.get("devices", ["gpu:0"]),
            values.get("networks", [workload.default_network]) if takes_networks else [None],
            values.get("batch_sizes", [1]),
            *options.values(),
        ]
        self.count += math.prod(map(len, axes))
        if self.count > MOST_CASES:
            problem = f"The config has over {MOST_CASES:,} cases."
            self.problems.stop(_CODE, entry.line, problem, "Split it, or shorten its lists.")
        settings = {name: (values.get(name) or [usual])[-1] for name, usual in _DEFAULTS.items()}
        cases = (
            Case(workload.name, where, network, batch, dict(zip(options, rest, strict=True)))
            for where, network, batch, *rest in product(*axes)
        )
        return [Job(it, workload.for_case(it.options), line=entry.line, **settings) for it in cases]

    def _workload(self, text: str) -> Workload:
        if text.endswith(".py"):
            return replace(users_workload(self.folder / user_path(text)), typed=text)
        name = text.lower().replace("-", "_")
        if name not in BUILT_IN:
            guess = closest(name, BUILT_IN)
            choices = f"Name {', '.join(BUILT_IN)}, or a .py file."
            raise BadValue(
                f"{quoted(text)} is not a workload.", f"Did you mean {guess}?" if guess else choices
            )
        return BUILT_IN[name]

    def _mapping(self, node: Node) -> dict[str, Node]:
        nodes: dict[str, Node] = {}
        for key, value in zip(node.children[::2], node.children[1::2], strict=True):
            name = _key(key.text)
            if name in nodes:
                self.problems.add(_CODE, key.line, f"{name} is set twice.", "Keep one.")
            nodes[name] = value
        return nodes

    def _values(
        self, nodes: dict[str, Node], options: dict[str, Callable[[str], Any]], also: str = "name"
    ) -> dict[str, list[Any]]:
        readers, values = options | _SETTINGS | _AXES, {}
        for key, node in nodes.items():
            if key not in readers:
                guess = closest(key, [*readers, also])
                remedy = (
                    f"Did you mean {guess}?" if guess else f"The keys are {', '.join(readers)}."
                )
                self.problems.add(_CODE, node.line, f"Unknown key {quoted(key)}.", remedy)
            elif key in _SETTINGS and node.kind != "text":
                self.problems.add(_CODE, node.line, f"{key} takes one number.", "Remove the list.")
            else:
                values[key] = self._read(key, node, readers[key])
        return values

    def _read(self, key: str, node: Node, read: Callable[[str], Any]) -> list[Any]:
        """Read one value or a list of them. A list within a list is one value of several words."""
        items = node.children if node.kind == "list" else [node]
        if node.kind == "text" and key in _AXES:
            items = [Node("text", node.line, part.strip()) for part in node.text.split(",")]
        values = []
        for item in items or [Node("text", node.line)]:
            words = " ".join(child.text for child in item.children) or "none"
            text = words if item.kind == "list" else item.text
            try:
                if not text or "\0" in text:
                    raise BadValue("a value is missing.", "Write a plain value, or a list of them.")
                values.append(read(text))
            except BadValue as error:
                self.problems.add(_CODE, item.line, f"{key}: {error.problem}", error.remedy)
        return values


def _key(text: str) -> str:
    return text.lower().replace("-", "_")


def _choices(node: Node) -> list[Any]:
    """Return the values of an option of a user's workload. Each item of a list makes a case."""
    return (
        [_data(it) for it in node.children]
        if node.kind == "list" and node.children
        else [_data(node)]
    )


def _data(node: Node) -> Any:
    """Return a value with the type that its writing shows. Quotes always make text."""
    if node.kind == "list":
        return [_data(it) for it in node.children]
    if node.kind == "mapping":
        pairs = zip(node.children[::2], node.children[1::2], strict=True)
        return {key.text: _data(value) for key, value in pairs}
    if node.is_quoted:
        return node.text
    if _NUMBER.fullmatch(node.text):
        return int(node.text) if node.text.lstrip("+-").isdigit() else float(node.text)
    return _WORDS.get(node.text.lower(), node.text)


def _with_distinct_names(jobs: list[Job]) -> list[Job]:
    """Where two different files have one name, call each by the path that the config gives."""
    sources: dict[str, set[bytes | None]] = {}
    for job in jobs:
        sources.setdefault(job.case.workload, set()).add(job.workload.source)
    return [
        replace(it, case=replace(it.case, workload=it.workload.typed))
        if len(sources[it.case.workload]) > 1
        else it
        for it in jobs
    ]
