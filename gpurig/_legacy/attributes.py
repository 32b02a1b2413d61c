"""The attributes and constructor arguments that classes had in earlier releases."""

from collections.abc import Callable
from typing import Any

from gpurig._legacy.adapters.frameworks import TORCH
from gpurig.spec.model import custom_builds

GETTERS: dict[tuple[str, str], Callable[[Any], Any]] = {
    ("Stack", "own_tvm"): lambda stack: "tvm" in stack.custom_builds,
    ("Stack", "named_torchvision"): lambda stack: stack.selection(TORCH).companion_version,
    ("Stack", "torch_release"): lambda stack: stack.selection(TORCH).release,
    ("Stack", "torchvision_release"): lambda stack: stack.selection(TORCH).companion,
    ("Stack", "torch_cuda"): lambda stack: stack.selection(TORCH).cuda,
    ("Stack", "torch_build"): lambda stack: stack.selection(TORCH).build,
    ("Stack", "needs_pypi"): lambda stack: stack.selection(TORCH).needs_pypi,
    ("CompanionRelease", "torch"): lambda release: release.requires,
    ("Lock", "has_own_tvm"): lambda lock: "tvm" in custom_builds(lock.spec),
    ("Spec", "tvm_release"): lambda spec: spec.stack.tvm,
    ("Spec", "tvm_wheel"): lambda spec: spec.tvm if ".whl" in (spec.tvm or "") else None,
    ("Spec", "toolkit_is_condas"): lambda spec: spec.toolkit.startswith("conda"),
    ("Project", "torch_spec"): lambda project: project.effective_spec,
}
KEYWORDS: dict[tuple[str, str], Callable[[Any], dict[str, Any]]] = {
    ("Stack.__init__", "own_tvm"): lambda custom: {"custom_builds": ("tvm",) if custom else ()},
    ("CompanionRelease.__init__", "torch"): lambda requires: {"requires": requires},
    ("CompanionRelease.pairs_with", "torch"): lambda release: {"release": release},
    ("Project.__init__", "torch_spec"): lambda spec: {"effective_spec": spec},
}
