"""Reads a conda environment file: its conda dependencies, its pip section and its variables."""

from collections.abc import Iterator

from gpurig.revive.evidence import Evidence, Packages, Project, Statement, dropped
from gpurig.revive.readers.install_commands import parsed_lines
from gpurig.spec.project_values import variable
from gpurig.spec.requirement_lines import Line
from gpurig.spec.requirements import (
    Requirements,
    environment_dependencies,
    is_environment,
    misplaced_pip_lines,
    read_environment,
    read_requirements,
)
from gpurig.spec.tree import Node
from gpurig.spec.values import BadValue

PACKAGE_LISTS = (
    *("environment.yml", "environment.yaml", "env.y*ml", "conda*.y*ml", "environment*.y*ml"),
    *("*[_-]env.y*ml", "*[_-]environment.y*ml", "env[_-]*.y*ml"),
)
# The first three say where conda would put or find the packages, which makes no difference here.
_KEYS = ("name", "prefix", "channels", "dependencies", "pip", "variables")


def read(project: Project, earlier: Evidence) -> Evidence:
    path = project.package_list
    assert path
    found = read_requirements([path], project.folder)
    if not is_environment(path):
        return Evidence(packages=Packages(found))
    nodes, top = environment_dependencies(path), read_environment(path)
    conda_lines = [(Line(file=str(path), number=it.line), it.text) for it in nodes if it.text]
    unread, variables = list(_unread(top, nodes)), {}
    for name, value in _pairs(
        next((it for key, it in _pairs(top) if key.text == "variables"), None)
    ):
        try:
            if value.kind != "text":
                raise BadValue("Its value is not text.", "")
            variable(f"{name.text}={value.text}")
            variables[name.text] = (value.text, project.place(path, name.line))
        except BadValue as error:
            unread.append((name, error.problem))
    findings = [dropped(path, node.line, node.text, reason) for node, reason in unread]
    meant = [
        line for it in misplaced_pip_lines(path) for line in parsed_lines([it.text], path, it.line)
    ]
    statements = [Statement(Packages(Requirements(meant), spec_can_read=False), "declared")]
    return Evidence(
        Packages(found, conda_lines),
        statements if meant else [],
        variables=variables,
        findings=findings,
    )


def _pairs(node: Node | None) -> Iterator[tuple[Node, Node]]:
    children = node.children if node and node.kind == "mapping" else []
    return zip(children[::2], children[1::2], strict=True)


def _unread(top: Node, dependencies: list[Node]) -> Iterator[tuple[Node, str]]:
    """Yield each part of the file that nothing takes up, with the reason."""
    seen = set()
    for key, value in _pairs(top):
        shape = {"dependencies": "list", "variables": "mapping"}.get(key.text, value.kind)
        if key.text not in _KEYS or key.text in seen:
            yield key, "It is repeated." if key.text in seen else "conda has no such key."
        elif value.kind != shape and (value.text or value.children):
            yield key, f"It must be a {shape}."
        seen.add(key.text)
    for item in dependencies:
        if item.kind == "list":
            yield item, "A list within `dependencies` names no package."
        for key, value in _pairs(item):
            if key.text != "pip" or value.kind == "mapping":
                yield key, "Only `pip` can have a list of its own."
            else:
                yield from ((it, "It is not text.") for it in value.children if it.kind != "text")
