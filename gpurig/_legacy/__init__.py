"""Keeps the names of earlier releases working, with a DeprecationWarning. No new code uses this.

`names.toml` is the table from old names to new ones. Where a signature changed, the table points
to a function in `adapters`. `gpurig._import_hook` calls the functions here.
"""

import tomllib
import warnings
from functools import cache
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any


@cache
def table() -> dict[str, dict[str, tuple[str, str]]]:
    """By old module and old name, the module and the name that have taken their place."""
    rows = tomllib.loads(Path(__file__).with_name("names.toml").read_text(encoding="utf-8"))
    return {
        old_module: {
            word.partition("=")[0]: (new_module, word.rpartition("=")[2])
            for new_module, words in moves.items()
            for word in words.split()
        }
        for old_module, moves in rows.items()
    }


def former_module(name: str) -> ModuleSpec | None:
    """The spec of an empty stand-in for a module that is gone."""
    if name not in table():
        return None
    is_package = any(other.startswith(f"{name}.") for other in table())
    return ModuleSpec(name, _StandInLoader(), is_package=is_package)


class _StandInLoader(Loader):
    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = lambda name: former_name(module, name)
        vars(module)["__dir__"] = lambda: _all_names(module)


def former_name(module: ModuleType, name: str) -> Any:
    if name == "__all__" and table().get(module.__name__):
        return _all_names(module)
    if name not in table().get(module.__name__, ()):
        raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
    _warn(f"{module.__name__}.{name}")
    new_module, new_name = table()[module.__name__][name]
    return getattr(import_module(new_module), new_name)


def _all_names(module: ModuleType) -> list[str]:
    """What `from module import *` gives."""
    return [name for name in (*vars(module), *table()[module.__name__]) if name[0] != "_"]


def former_attribute(owner: str, name: str, instance: object) -> Any:
    _warn(f"{owner}.{name}")
    return import_module(f"{__name__}.attributes").GETTERS[owner, name](instance)


def former_keyword(method: str, name: str, value: object) -> Any:
    """The keyword arguments that stand for one that a method no longer has."""
    _warn(f"The argument {name} of {method}")
    return import_module(f"{__name__}.attributes").KEYWORDS[method, name](value)


def _warn(name: str) -> None:
    message = f"{name} is deprecated. Only the names at the top level of gpurig are public."
    # The frames above this one are the function here, the hook, and the user's code.
    warnings.warn(message, DeprecationWarning, stacklevel=4)
