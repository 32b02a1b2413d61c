"""Reads the `steps` of a spec."""

from collections.abc import Callable
from typing import Any

from gpurig.spec import project_values, values
from gpurig.spec.addresses import is_address
from gpurig.spec.fields import MISSPELT, nodes_by_key, read_list, read_value
from gpurig.spec.model import NONE, Step
from gpurig.spec.problems import Problems
from gpurig.spec.tree import Node

# Each step is a layer. With the other layers, this many stay within Docker's limit.
MOST_STEPS = 30
_SINGLE: dict[str, Callable[[str], object]] = {
    "name": project_values.step_name,
    "archive": project_values.archive,
    "sha256": values.sha256,
    "git": project_values.repository,
    "ref": project_values.ref,
    "path": project_values.listed_path,
}
_KEYS = [*_SINGLE, "apt", "conda", "pip", "run"]
_MISTAKEN_KEYS = {
    **dict.fromkeys(["commit", "branch", "tag", "rev"], "ref"),
    **dict.fromkeys(["url", "source"], "archive"),
    **dict.fromkeys(["commands", "command", "script", "build"], "run"),
}


def read_steps(node: Node, problems: Problems) -> tuple[Step, ...]:
    """Return the steps in their order, adding whatever is wrong with them to `problems`."""
    steps: dict[str, Step] = {}
    for child in node.children if node.kind == "list" else [node]:
        if child.kind != "mapping":
            if child.text.lower() != NONE:
                problem = "steps: a step is a set of keys."
                problems.add("spec-bad-value", child.line, problem, "Start it with `- name: NAME`.")
        elif step := _step(child, problems):
            if step.name in steps:
                problem = f"steps: two are named {step.name}."
                problems.add("spec-repeated-key", child.line, problem, "Rename one.")
            steps[step.name] = step
    if len(steps) > MOST_STEPS:
        problem = f"There are over {MOST_STEPS} steps."
        problems.stop("spec-limit", node.line, problem, "Merge some of them.")
    return tuple(steps.values())


def _step(mapping: Node, problems: Problems) -> Step | None:
    nodes, lines = nodes_by_key(mapping, _KEYS, _MISTAKEN_KEYS, problems)
    read: dict[str, Any] = {
        key: read_value(key, node, _SINGLE[key], problems)
        if key in _SINGLE
        else read_list(key, node, problems)
        for key, node in nodes.items()
    }
    sources = [key for key in ("archive", "git", "path") if key in nodes]
    faults = [
        (
            "name" not in nodes and lines.get("name") != MISSPELT,
            "has no name.",
            "Add `name: NAME`.",
        ),
        (
            not read.get("run") and lines.get("run") != MISSPELT,
            "runs nothing.",
            "Add `run: COMMAND`.",
        ),
        (len(sources) > 1, f"has both {' and '.join(sources)}.", "Keep one source."),
        (
            is_address(read.get("archive") or "") and not read.get("sha256", "sha256" in lines),
            "downloads an archive without a hash.",
            "Add `sha256:`, with what `sha256sum FILE` prints.",
        ),
        ("sha256" in nodes and "archive" not in lines, "has a hash but no archive.", "Remove it."),
        ("ref" in nodes and "git" not in lines, "has a ref but no git.", "Add `git: ADDRESS`."),
    ]
    for applies, problem, remedy in faults:
        if applies:
            problems.add("spec-bad-value", mapping.line, f"steps: this step {problem}", remedy)
    return Step(**read) if read.get("name") else None
