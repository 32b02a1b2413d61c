"""Reads a spec file, reporting all of its errors at once."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from gpurig.findings import BadInput
from gpurig.frameworks import CATALOGS, FRAMEWORKS, PACKAGES
from gpurig.frameworks.base import Package
from gpurig.spec import project_values, values
from gpurig.spec.extends import MOST_ANCESTORS, find_parent, local_paths, merged, rebased
from gpurig.spec.fields import LISTS, MISSPELT, nodes_by_key, read_list, read_value, starts_afresh
from gpurig.spec.locate import shipped_specs
from gpurig.spec.model import NONE, Spec, custom_builds
from gpurig.spec.problems import Problems, closest, quoted
from gpurig.spec.steps import read_steps
from gpurig.spec.tree import Node, parse
from gpurig.text import decode
from gpurig.toolkits import INSTALLERS
from gpurig.versions import cuda_serves, series, tagged

MOST_BYTES = 1_000_000

_COMPANIONS = [it.companion for it in FRAMEWORKS if it.companion]


def _framework_value(package: Package, text: str) -> str | None:
    if package.allows_custom_build:
        return project_values.release_or_build(package, text)
    version = values.optional_version(text, package.example)
    # For a companion, None would mean the release that pairs with its framework.
    return (version or NONE) if package in _COMPANIONS else version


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
    **{key: partial(_framework_value, package) for key, package in PACKAGES.items()},
    "security_updates": values.switch,
    "dotfiles": values.path,
    "prefix": values.prefix,
    "as_of": project_values.day,
    "user": project_values.user,
    "base": project_values.base,
}
_LISTS = [*(key for key in LISTS if key != "run"), "steps"]
_KEYS = [*_SINGLE, *_LISTS]
_REQUIRED = {"cuda": "10.2", "python": "3.10"}
_MISTAKEN_KEYS = {
    **{alias: key for key, it in PACKAGES.items() for alias in it.aliases},
    "cudatoolkit": "cuda",
    "cards": "gpus",
    "packages": "pip",
    "date": "as_of",
    "environment": "env",
    "from": "base",
    "image": "base",
}
_EXISTS = {"folder": os.path.isdir, "file": os.path.isfile, "file or folder": os.path.exists}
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
    root = parse(decode(raw), problems)
    if root is None or root.kind != "mapping":
        problem = "A spec is a set of `key: value` lines, and this file has none."
        remedy = "Start with `cuda: 10.2` and `python: 3.10`."
        problems.stop("spec-syntax", root.line if root else 1, problem, remedy)

    nodes, lines = nodes_by_key(root, _KEYS, _MISTAKEN_KEYS, problems)
    if lines.get("extends") == MISSPELT:
        lines |= dict.fromkeys(_REQUIRED, MISSPELT)
    builds = _take_cuda_builds(nodes)
    read = {key: _read(key, node, problems) for key, node in nodes.items()}
    read.pop("format", None)
    read |= _tagged_versions(read, builds)
    parent = Loaded({}, ())
    if typed := read.pop("extends", None):
        parent = _parent(typed, nodes["extends"].line, folder or Path(), lineage, problems)
    elif "extends" in nodes and problems.findings:
        raise problems.error()  # What it would have inherited is not known.
    afresh = [key for key in _LISTS if key in nodes and starts_afresh(key, nodes[key])]
    whole = merged(parent.values, read, afresh)
    # A spec that others extend may leave these to them.
    for key, example in _REQUIRED.items() if len(lineage) == 1 else ():
        if key not in whole and lines.get(key) != MISSPELT:
            line = lines.get(key, root.line)
            problems.add("spec-missing-key", line, f"{key} is not set.", f"Add `{key}: {example}`.")
    check_combination(whole, nodes, builds, problems)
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


def _check_paths(
    read: dict[str, Any], nodes: dict[str, Node], folder: Path, problems: Problems
) -> None:
    for key, typed, kind in local_paths(read):
        if not _EXISTS[kind](path_in_spec(typed, folder)):
            problem = f"{key}: {quoted(typed)} is not a {kind}."
            remedy = f"Name a {kind}, relative to the spec's own folder."
            problems.add("spec-bad-value", nodes[key].line, problem, remedy)


def _take_cuda_builds(nodes: dict[str, Node]) -> dict[str, str]:
    """Strip a tag such as +cu102 from each version, and return the CUDA that it names, by key."""
    builds: dict[str, str] = {}
    for key in (package.key for it in CATALOGS for package in it.packages):
        if key in nodes and (build := _CUDA_BUILD.search(nodes[key].text)):
            builds[key] = f"{build[1]}.{build[2]}"
            nodes[key] = replace(nodes[key], text=nodes[key].text[: build.start()])
    return builds


def _tagged_versions(read: dict[str, Any], builds: dict[str, str]) -> dict[str, str]:
    """The versions that keep their CUDA tag, because only the publisher's index has that build."""
    versions = {}
    for framework, catalog in CATALOGS.items():
        version, cuda = read.get(framework.name), builds.get(framework.name)
        release = catalog.release(version) if version else None
        if not release or not cuda or cuda not in release.builds:
            continue
        if not (release.on_pypi and cuda_serves(cuda, release.on_pypi.cuda)):
            versions[framework.name] = tagged(release.version, cuda)
    return versions


def _read(key: str, node: Node, problems: Problems) -> Any:
    if key in _SINGLE:
        return read_value(key, node, _SINGLE[key], problems)
    return read_steps(node, problems) if key == "steps" else read_list(key, node, problems)


def check_combination(
    values: dict[str, Any], nodes: dict[str, Node], builds: dict[str, str], problems: Problems
) -> None:
    """`builds` holds the CUDA that each +cu suffix named."""
    for key, cuda in builds.items():
        if values.get("cuda") and series(values["cuda"]) != cuda:
            problem = f"{key}: this build is for CUDA {cuda}, but cuda is {values['cuda']}."
            problems.add("spec-bad-value", nodes[key].line, problem, "Remove the +cu part.")
    _check_companions(values, nodes, problems)
    _check_custom_builds(values, nodes, problems)
    for key in ("installer", "installer_sha256"):
        if key in nodes and values[key] and values.get("toolkit") not in INSTALLERS:
            problem = f"{key} is set, but the toolkit does not come from an installer."
            remedy = f"Add {' or '.join(f'`toolkit: {name}`' for name in INSTALLERS)}."
            problems.add("spec-missing-key", nodes[key].line, problem, remedy)


def _check_companions(values: dict[str, Any], nodes: dict[str, Node], problems: Problems) -> None:
    for framework in FRAMEWORKS:
        key, companion = framework.name, framework.companion
        if not companion or companion.key not in nodes or values[companion.key] in (None, NONE):
            continue
        # A framework whose value could not be read has been reported already.
        was_misread = key in nodes and nodes[key].text.lower() != NONE
        if not values.get(key) and not was_misread:
            problem = f"{companion.key} is set, but {key} is not."
            remedy = f"Add `{key}: {framework.package.example}`."
            problems.add("spec-missing-key", nodes[companion.key].line, problem, remedy)


def _check_custom_builds(
    values: dict[str, Any], nodes: dict[str, Node], problems: Problems
) -> None:
    steps = [step.name for step in values.get("steps", ())]
    for key, source in custom_builds(values).items():
        node = nodes.get(key) or nodes.get("steps")
        if node and ".whl" not in source and source not in steps:
            problem = f"{key}: {quoted(source)} is not a version, a wheel or the name of a step."
            remedy = f"Write it like {PACKAGES[key].example}, or add that step."
            problems.add("spec-bad-value", node.line, problem, remedy)
