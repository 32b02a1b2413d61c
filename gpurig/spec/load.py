"""Loads a spec file and the specs that it extends, reporting all of its errors at once.

`_parse` has the steps in order: parse the YAML, read the value of each key, load the parent and
merge its values, and then check that the keys agree with one another and that their paths exist.
"""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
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
from gpurig.spec.run_settings import RunSettings, read_run_settings
from gpurig.spec.steps import read_steps
from gpurig.spec.tree import Node, parse
from gpurig.text import decode
from gpurig.toolkits import INSTALLERS
from gpurig.versions import CONDA_TAG, cuda_serves, series, tagged

MOST_BYTES = 1_000_000

_COMPANIONS = [it.companion for it in FRAMEWORKS if it.companion]


def _framework_value(package: Package, text: str) -> str | None:
    """Parse the value of a framework's key, or of a companion's."""
    if package.allows_custom_build:
        return project_values.release_or_build(package, text)
    if text.lower().endswith(f"+{CONDA_TAG}") and package not in _COMPANIONS:
        return f"{values.version(text.rpartition('+')[0], package.example)}+{CONDA_TAG}"
    version = values.optional_version(text, package.example)
    # A companion that is left out must be NONE, since None means the release that pairs with its
    # framework.
    return (version or NONE) if package in _COMPANIONS else version


_SCALAR_READERS: dict[str, Callable[[str], object]] = {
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
    "runtime_compiler": values.switch,
    "dotfiles": values.path,
    "prefix": values.prefix,
    "as_of": project_values.day,
    "user": project_values.user,
    "base": project_values.base,
}
_LISTS = [*(key for key in LISTS if key != "run"), "steps"]
KEYS = [*_SCALAR_READERS, *_LISTS, "run"]
# The required keys, each with an example for the error message.
_REQUIRED = {"cuda": "10.2", "python": "3.10"}
# Keys that users write by mistake, each with the key to suggest instead.
_MISTAKEN_KEYS = {
    **{alias: key for key, it in PACKAGES.items() for alias in it.aliases},
    "cudatoolkit": "cuda",
    "cards": "gpus",
    "packages": "pip",
    "date": "as_of",
    "environment": "env",
    "from": "base",
    "image": "base",
    **dict.fromkeys(("nvcc", "jit", "compiler"), "runtime_compiler"),
}
_EXISTS = {"folder": os.path.isdir, "file": os.path.isfile, "file or folder": os.path.exists}
_CUDA_BUILD = re.compile(r"\+cu([0-9]{1,2})([0-9])$")


@dataclass(frozen=True)
class Loaded:
    """A spec's values, merged with those that it inherits, and the files that it extends."""

    values: dict[str, Any]
    ancestors: tuple[Path, ...]  # The direct parent comes first.
    # The file's own `run` section. One is never inherited.
    run: RunSettings = field(default_factory=RunSettings)

    @property
    def spec(self) -> Spec:
        return Spec(**self.values)


def load_spec(path: Path) -> Spec:
    """Return the spec in a file, or raise BadInput with all of its errors."""
    return load_with_ancestors(path).spec


def load_with_ancestors(path: Path, children: tuple[Path, ...] = ()) -> Loaded:
    """Load a spec file. `children` are the files that extend it, which reveal a cycle."""
    try:
        with path.open("rb") as file:
            raw = file.read(MOST_BYTES + 1)
    except OSError as error:
        remedy = "Give --spec a readable file."
        Problems(str(path)).stop("spec-missing", None, f"{error.strerror}.", remedy)
    return _parse(raw, str(path), path.parent, (*children, path.resolve()))


def parse_spec(raw: bytes, name: str, folder: Path | None = None) -> Spec:
    """Return the spec in these bytes, which error messages call `name`.

    If `folder` is given, the paths in the spec are also checked to exist, relative to that folder.
    """
    return _parse(raw, name, folder, (Path(name),)).spec


def path_in_spec(typed: str, spec_folder: Path) -> Path:
    """Resolve a path that a spec gives, which can start with ~, against the spec's folder."""
    return spec_folder / os.path.expanduser(typed)


def _parse(raw: bytes, name: str, folder: Path | None, lineage: tuple[Path, ...]) -> Loaded:
    """Parse and check one spec. `lineage` lists the files that extend it, and then itself."""
    problems = Problems(name)
    if len(raw) > MOST_BYTES:
        problems.stop("spec-limit", None, "The file is over 1 MB.", "Is this file a spec?")
    root = parse(decode(raw), problems)
    if root is None or root.kind != "mapping":
        problem = "A spec is a set of `key: value` lines, and this file has none."
        remedy = "Start with `cuda: 10.2` and `python: 3.10`."
        problems.stop("spec-syntax", root.line if root else 1, problem, remedy)

    nodes, lines = nodes_by_key(root, KEYS, _MISTAKEN_KEYS, problems)
    if lines.get("extends") == MISSPELT:
        lines |= dict.fromkeys(_REQUIRED, MISSPELT)
    run = read_run_settings(nodes.pop("run", Node("mapping", 0)), folder or Path(), problems)
    builds = _take_cuda_builds(nodes)
    declared = {key: _read_key(key, node, problems) for key, node in nodes.items()}
    declared.pop("format", None)
    declared |= _tagged_versions(declared, builds)
    parent = Loaded({}, ())
    if parent_name := declared.pop("extends", None):
        parent = _load_parent(
            parent_name, nodes["extends"].line, folder or Path(), lineage, problems
        )
    elif "extends" in nodes and problems.findings:
        raise problems.error()  # Without the parent, further checks would mislead.
    replaced_lists = [key for key in _LISTS if key in nodes and starts_afresh(key, nodes[key])]
    combined = merged(parent.values, declared, replaced_lists)
    # A parent may leave the required keys to the spec that extends it.
    for key, example in _REQUIRED.items() if len(lineage) == 1 else ():
        if key not in combined and lines.get(key) != MISSPELT:
            line = lines.get(key, root.line)
            problems.add("spec-missing-key", line, f"{key} is not set.", f"Add `{key}: {example}`.")
    check_combination(combined, nodes, builds, problems)
    if folder:
        _check_paths(declared, nodes, folder, problems)
    if problems.findings:
        raise problems.error()
    return Loaded(combined, parent.ancestors, run)


def _take_cuda_builds(nodes: dict[str, Node]) -> dict[str, str]:
    """Strip a tag such as +cu102 from each version, and return the CUDA that it names, by key."""
    builds: dict[str, str] = {}
    for key in (package.key for it in CATALOGS for package in it.packages):
        if key in nodes and (build := _CUDA_BUILD.search(nodes[key].text)):
            builds[key] = f"{build[1]}.{build[2]}"
            nodes[key] = replace(nodes[key], text=nodes[key].text[: build.start()])
    return builds


def _read_key(key: str, node: Node, problems: Problems) -> Any:
    if key in _SCALAR_READERS:
        return read_value(key, node, _SCALAR_READERS[key], problems)
    return read_steps(node, problems) if key == "steps" else read_list(key, node, problems)


def _tagged_versions(declared: dict[str, Any], builds: dict[str, str]) -> dict[str, str]:
    """Return the versions that keep their CUDA tag, as only the publisher's index has the build."""
    versions = {}
    for framework, catalog in CATALOGS.items():
        version, cuda = declared.get(framework.name), builds.get(framework.name)
        release = catalog.release(version) if version else None
        if not catalog.index or not release or not cuda or cuda not in release.builds:
            continue
        if not (release.on_pypi and cuda_serves(cuda, release.on_pypi.cuda)):
            versions[framework.name] = tagged(release.version, cuda)
    return versions


def _load_parent(
    name: str, line: int, folder: Path, lineage: tuple[Path, ...], problems: Problems
) -> Loaded:
    """Load the spec that `extends` names, with its paths made relative to the child's folder."""
    path = find_parent(name, folder)
    if path is None:
        guess = closest(name, shipped_specs())
        remedy = f"Did you mean {guess}?" if guess else "Name a shipped spec, or a file."
        problems.stop("spec-missing", line, f"extends: there is no spec {quoted(name)}.", remedy)
    if path.resolve() in lineage:
        problem = f"extends: {quoted(name)} leads back to this file."
        problems.stop("spec-bad-value", line, problem, "Remove one of the extends keys.")
    if len(lineage) > MOST_ANCESTORS:
        problem = f"extends: over {MOST_ANCESTORS} specs extend one another."
        problems.stop("spec-limit", line, problem, "Merge some of them.")
    try:
        parent = load_with_ancestors(path, lineage)
    except BadInput as error:
        raise BadInput(*problems.error().findings, *error.findings) from None
    return Loaded(rebased(parent.values, path.parent, folder), (path, *parent.ancestors))


def check_combination(
    values: dict[str, Any], nodes: dict[str, Node], builds: dict[str, str], problems: Problems
) -> None:
    """Report the keys that conflict with another key, or that need one which is not set.

    `builds` maps each key whose version had a +cu suffix to the CUDA that the suffix named.
    """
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


def _check_paths(
    declared: dict[str, Any], nodes: dict[str, Node], folder: Path, problems: Problems
) -> None:
    """Report each path in the spec that does not exist, or is of the wrong kind."""
    for key, path, kind in local_paths(declared):
        if not _EXISTS[kind](path_in_spec(path, folder)):
            problem = f"{key}: {quoted(path)} is not a {kind}."
            remedy = f"Name a {kind}, relative to the spec's own folder."
            problems.add("spec-bad-value", nodes[key].line, problem, remedy)
