"""Notices when a program asks for a name that gpurig once had, and only then loads `_legacy`."""

import sys
from collections.abc import Callable, Sequence
from functools import partial, wraps
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

# These are plain modules, but old programs import modules from within them.
_FORMER_PACKAGES = ("gpurig.compat.rules",)
# The attributes that a class once had. A program can hold an instance without importing any old
# name, so they have to be on the class from the start.
_FORMER_ATTRIBUTES = {
    "gpurig.compat.stack": {
        "Stack": "own_tvm named_torchvision torch_release torchvision_release torch_cuda "
        "torch_build needs_pypi"
    },
    "gpurig.frameworks.catalog": {"CompanionRelease": "torch"},
    "gpurig.lock.model": {"Lock": "has_own_tvm"},
    "gpurig.spec.model": {"Spec": "tvm_release tvm_wheel toolkit_is_condas"},
    "gpurig.spec.project": {"Project": "torch_spec"},
}
# The keyword arguments that a class's methods once had, by method.
_FORMER_KEYWORDS = {
    "Stack": {"__init__": "own_tvm"},
    "CompanionRelease": {"__init__": "torch", "pairs_with": "torch"},
    "Project": {"__init__": "torch_spec"},
}


def install() -> None:
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder())


def _legacy() -> Any:
    return import_module("gpurig._legacy")


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not name.startswith("gpurig.") or name.startswith("gpurig._"):
            return None
        spec = PathFinder.find_spec(name, path)
        # A spec without an origin is a folder that an upgrade left with nothing but bytecode.
        if spec is None or spec.origin is None:
            former: ModuleSpec | None = _legacy().former_module(name)
            return former or spec
        if type(spec.loader) is SourceFileLoader:
            spec.loader = _Loader(name, spec.origin)
        return spec


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        vars(module).setdefault("__getattr__", partial(_missing_name, module))
        if module.__name__ in _FORMER_PACKAGES:
            module.__path__ = []
        for name, attributes in _FORMER_ATTRIBUTES.get(module.__name__, {}).items():
            owner = getattr(module, name)
            for attribute in attributes.split():
                setattr(owner, attribute, property(partial(_former_attribute, name, attribute)))
            for method, keyword in _FORMER_KEYWORDS.get(name, {}).items():
                setattr(owner, method, _accepting(getattr(owner, method), keyword))


def _missing_name(module: ModuleType, name: str) -> Any:
    # Python asks a package for a submodule in this way before it imports that submodule.
    folders = vars(module).get("__path__")
    is_submodule = folders and PathFinder.find_spec(name, folders)
    if is_submodule or (name.startswith("_") and name != "__all__"):
        raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
    return _legacy().former_name(module, name)


def _former_attribute(owner: str, name: str, instance: object) -> Any:
    return _legacy().former_attribute(owner, name, instance)


def _accepting(method: Callable[..., Any], keyword: str) -> Callable[..., Any]:
    @wraps(method)
    def translating(*arguments: Any, **keywords: Any) -> Any:
        if keyword in keywords:
            keywords |= _legacy().former_keyword(
                method.__qualname__, keyword, keywords.pop(keyword)
            )
        return method(*arguments, **keywords)

    return translating
