"""Settles which torch a spec means, once its requirements have had their say."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from gpurig.compat.parsing import read_version
from gpurig.compat.releases import Torch, paired_torchvision, torch_releases, torchvision_releases
from gpurig.compat.tables import load_table, torch_existed
from gpurig.findings import BadInput, Finding, has_errors
from gpurig.spec.load import path_in_spec
from gpurig.spec.model import Spec
from gpurig.spec.requirement_lines import Line, parse_line
from gpurig.spec.requirements import Index, Requirements, read_requirements
from gpurig.spec.values import is_not_apache_tvm
from gpurig.versions import NONE, BuildVersion, cuda_serves, has_python, series, tagged, within

# What PyTorch's index has builds of. Its other files are copies of PyPI's.
FAMILY = ("torch", "torchvision", "torchaudio")


def torch_index() -> str:
    """The folder that holds an index for each CUDA."""
    return (os.environ.get("GPURIG_TORCH_MIRROR") or str(load_table("torch")["index"])).rstrip("/")


def is_torch_index(index: Index) -> bool:
    return any(index.address.startswith(it) for it in (torch_index(), load_table("torch")["index"]))


def index_tag(indexes: Sequence[Index]) -> str | None:
    """The build that pip would take from these, such as cu113."""
    tags = (re.search(r"/(cu[0-9]+)(?:/|$)", it.address) for it in indexes if is_torch_index(it))
    return next((tag[1] for tag in tags if tag), None)


def with_requirements(spec: Spec, folder: Path) -> tuple[Spec, Requirements]:
    """Reads its requirements files. A wheel under `tvm` counts as one more line."""
    paths = [path_in_spec(typed, folder) for typed in spec.requirements]
    found = read_requirements(paths, folder, spec.without)
    if has_errors(found.findings):
        raise BadInput(*found.findings)
    if wheel := spec.tvm_wheel:
        found.lines.append(parse_line(wheel, [folder]))
    return settled(spec, found)


def settled(spec: Spec, found: Requirements) -> tuple[Spec, Requirements]:
    """The spec with the torch that the lines ask for, and the lines that remain."""
    lines = [it for it in found.lines if it.applies(spec.python)]
    if refusals := list(_tvm_refusals(spec, lines)):
        raise BadInput(*refusals)
    torch, vision = (
        [it for it in lines if it.name == name and not it.is_direct] for name in FAMILY[:2]
    )
    is_given = any(it.name == "torch" and it.is_direct for it in lines)
    if not is_given and (spec.torch or any(not it.is_constraint for it in torch + vision)):
        spec = _with_torch(spec, torch, vision, index_tag(found.indexes))
        lines = [it for it in lines if it not in torch + vision]
    if spec.tvm:
        lines = [it for it in lines if not _is_tvm(it)]
    indexes = [it for it in found.indexes if not is_torch_index(it)]
    return spec, replace(found, lines=lines, indexes=indexes)


def _is_tvm(line: Line) -> bool:
    name = line.name or ""
    return not line.is_direct and (name == "apache-tvm" or is_not_apache_tvm(name))


def _tvm_refusals(spec: Spec, lines: Sequence[Line]) -> Iterator[Finding]:
    for line in lines:
        if not spec.tvm and not line.is_direct and is_not_apache_tvm(line.name or ""):
            problem = f"{line.name} on PyPI is not published by Apache TVM."
            remedy = "Set the tvm key, or list the package under without."
            yield line.finding("bad-requirement", "error", problem, remedy)


def fitting_torch(
    torch: Sequence[Line], vision: Sequence[Line], day: str | None
) -> Iterator[Torch]:
    """The releases that the lines allow, the newest of that day first."""
    releases = list(reversed(torch_releases().values()))
    for release in sorted(releases, key=lambda it: not torch_existed(it.version, day)):
        if _allowed(torch, release.version) and (
            not vision or torchvision_for(release.version, vision)
        ):
            yield release


def _allowed(lines: Sequence[Line], version: str) -> bool:
    plain = (
        replace(it, specifier=re.sub(r"\.post[0-9]+|\+[\w.]+", "", it.specifier)) for it in lines
    )
    return all(line.allows(version) for line in plain)


def torchvision_for(torch: str, lines: Sequence[Line]) -> str | None:
    allowed = [it for it in reversed(torchvision_releases()) if _allowed(lines, it)]
    usual = paired_torchvision(torch)
    if usual and usual.version in allowed:
        return usual.version
    return next((it for it in allowed if paired_torchvision(torch, it)), None)


def _with_torch(spec: Spec, torch: list[Line], vision: list[Line], tag: str | None) -> Spec:
    tags = [it.specifier.partition("+")[2] for it in torch if "+" in it.specifier]
    tag = next(iter(tags), tag)
    chosen = spec.torch or _chosen(spec, torch, vision)
    stack = replace(spec, torch=chosen).stack
    release = (
        stack.torch_release.version if stack.torch_release else BuildVersion.of(chosen).release
    )
    _require_agreement("torch", release, torch)
    cuda = BuildVersion.of(f"{release}+{tag}").cuda if tag else None
    if tags and not (cuda and cuda_serves(spec.cuda, cuda)):
        problem = f"{torch[0].request} is not built for the spec's CUDA {series(spec.cuda)}."
        remedy = "Change cuda, or list torch under without and set the torch key."
        raise BadInput(torch[0].finding("torch-replaced", "error", problem, remedy))
    build = (
        stack.torch_release.builds.get(cuda or series(spec.cuda)) if stack.torch_release else None
    )
    if build and not build.on_pypi and cuda_serves(spec.cuda, build.cuda):
        chosen = tagged(release, build.cuda) if cuda or not stack.torch_build else chosen
    return replace(spec, torch=chosen, torchvision=_torchvision(spec, release, vision))


def _chosen(spec: Spec, torch: list[Line], vision: list[Line]) -> str:
    fitting = list(fitting_torch(torch, vision, spec.as_of)) or list(fitting_torch(torch, [], None))
    for release in fitting:
        has_build = any(cuda_serves(spec.cuda, cuda) for cuda in release.builds)
        if has_build and has_python(release.pythons, spec.python):
            return release.version
    exact = next(
        (read_version("torch", it.exact_version) for it in torch if it.exact_version), None
    )
    if not (found := fitting[0].version if fitting else exact):
        line = (torch + vision)[0]
        problem = f"No release of torch that gpurig knows suits {line.request}."
        raise BadInput(line.finding("no-such-build", "error", problem, "Name an exact version."))
    return BuildVersion.of(found).release  # `check` says what is wrong with it.


def _torchvision(spec: Spec, torch: str, lines: list[Line]) -> str | None:
    if not lines or (not spec.torch and all(it.is_constraint for it in lines)):
        return spec.torchvision if spec.torch else NONE
    if spec.torchvision in (None, NONE):
        exact = (read_version("torchvision", it.exact_version or "") for it in lines)
        if found := torchvision_for(torch, lines) or next(filter(None, exact), None):
            return BuildVersion.of(found).release
    named = (it for it in torchvision_releases() if within(it, str(spec.torchvision)))
    if not any(_allowed(lines, it) for it in named):
        _require_agreement("torchvision", spec.torchvision or "0", lines)
    return spec.torchvision


def _require_agreement(name: str, version: str, lines: list[Line]) -> None:
    for line in lines:
        if version == NONE or not _allowed([line], version):
            problem = f"{line.request} would replace the spec's {name} {version}."
            remedy = f"Make the two agree, or list {name} under without."
            raise BadInput(line.finding("torch-replaced", "error", problem, remedy))
