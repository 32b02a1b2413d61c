"""The functions that were written for torch or TVM alone."""

import tomllib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from gpurig.audit.model import Code
from gpurig.audit.reading import gpu_code
from gpurig.compat import tables
from gpurig.compat.stack import Stack
from gpurig.doctor.commands import install_command
from gpurig.doctor.live.frameworks import framework_findings
from gpurig.doctor.live.survey import Loaded, Machine
from gpurig.findings import Finding
from gpurig.frameworks import CATALOGS, FRAMEWORKS, INDEXES, enabled_patches
from gpurig.frameworks.catalog import CompanionRelease, Release
from gpurig.frameworks.device import torch as torch_script
from gpurig.frameworks.device import tvm as tvm_script
from gpurig.frameworks.tables import framework_table, published_wheels
from gpurig.image.tar_reader import Buffer
from gpurig.probe import loaded
from gpurig.spec import project_values, values
from gpurig.spec.framework_lines import FrameworkLines, build_tag
from gpurig.spec.requirement_lines import Line
from gpurig.spec.requirements import Index
from gpurig.toolkits import TOOLKITS, nvidia
from gpurig.versions import NONE

TORCH, TVM = (next(it for it in FRAMEWORKS if it.name == name) for name in ("torch", "tvm"))
_CATALOG = CATALOGS[TORCH]

FAMILY = INDEXES[0].distributions
CHECKS = torch_script.CHECKS | tvm_script.CHECKS
FIXES: dict[str, Callable[[Path], None]] = {it.path: it.apply for it in enabled_patches(())}


def table(name: str) -> dict[str, Any]:
    if name == "installers":
        return tomllib.loads(Path(nvidia.__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    if name in ("torch", "tvm"):
        return framework_table(name) | ({"index": INDEXES[0].url} if name == "torch" else {})
    moved = {
        "dates": {"torch": framework_table("torch")["released"]},
        "toolkits": {"source": {key: list(it.CUDA) for key, it in TOOLKITS.items()}},
    }
    return tables.load_table(name) | moved.get(name, {})


def derived(name: str) -> dict[str, Any]:
    return published_wheels() if name == "wheels" else tables.load_derived(name)


def torch_release(version: str, torchvision: str | None = None) -> Release | None:
    return _CATALOG.release(version, torchvision)


def torchvisions_named(version: str) -> tuple[CompanionRelease, ...]:
    return _CATALOG.companions_named(version)


def paired_torchvision(torch: str, wanted: str | None = None) -> CompanionRelease | None:
    return _CATALOG.paired(torch, wanted)


def needs_numpy_1(torch: str) -> bool:
    return TORCH.needs_numpy_1(torch)


def torch_existed(release: str, day: str | None) -> bool:
    return _CATALOG.existed(release, day)


def tvm_rule_findings(stack: Stack) -> Iterator[Finding]:
    return iter(() if TVM.name in stack.custom_builds else TVM.findings(stack))


def torch_index() -> str:
    return INDEXES[0].address


def index_tag(indexes: Sequence[Index]) -> str | None:
    return build_tag(TORCH, indexes)


def fitting_torch(
    torch: Sequence[Line], vision: Sequence[Line], day: str | None
) -> Iterator[Release]:
    return iter(FrameworkLines(TORCH, torch, vision).releases(day))


def torchvision_for(torch: str, lines: Sequence[Line]) -> str | None:
    return FrameworkLines(TORCH, (), lines).companion_for(torch)


def is_not_apache_tvm(name: str) -> bool:
    return TVM.package.is_lookalike(name)


def torch_value(text: str) -> str | None:
    return values.optional_version(text, "1.12.1")


def torchvision_value(text: str) -> str:
    return values.optional_version(text, "0.13.1") or NONE


def tvm_value(text: str) -> str | None:
    return values.optional_version(text, "0.27")


def tvm_or_build(text: str) -> str | None:
    return project_values.release_or_build(TVM.package, text)


def torch_command(stack: Stack) -> str | None:
    return install_command(stack.selection(TORCH))


def torch_findings(machine: Machine, torch: Loaded) -> list[Finding]:
    return framework_findings(TORCH, machine, torch, has_driver=True)


def tvm_findings(tvm: Loaded, has_driver: bool) -> list[Finding]:
    return framework_findings(TVM, Machine({}), tvm, has_driver)


def load_torch() -> None:
    loaded.framework(TORCH.name, TORCH.script.source())


def load_tvm() -> None:
    loaded.framework(TVM.name, TVM.script.source())


def plain_ptx(data: Buffer, start: int, end: int, by_tvm: bool) -> Iterator[Code]:
    return gpu_code.find_plain_ptx(data, start, end, by_tvm)
