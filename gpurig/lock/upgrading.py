"""Lets single pins move, by hiding them from the solvers that would keep them."""

from collections.abc import Sequence
from typing import Any

from packaging.utils import canonicalize_name

from gpurig.findings import BadInput
from gpurig.lock.model import Archive, Lock, Package
from gpurig.spec.problems import closest

_LISTS = {"debian": ("base", "extra"), "conda": ("packages",), "pypi": ("wheels", "sources")}


def without_pins_of(names: Sequence[str], lock: Lock) -> Lock:
    """Return the lock as a start for the solvers, with these packages pinned to nothing real."""
    wanted, found, parts = set(map(canonicalize_name, names)), set[str](), {}
    for part, keys in _LISTS.items():
        section, changed = getattr(lock, part), dict[str, Any]()
        for key in keys:
            pins = getattr(section, key)
            if named := wanted & {canonicalize_name(it.name) for it in pins}:
                found |= named
                changed |= {"requests": ("",), key: tuple(_hidden(it, named) for it in pins)}
        parts[part] = section.model_copy(update=changed)
    if unknown := wanted - found:
        raise not_pinned(min(unknown), lock)
    return lock.model_copy(update=parts)


def _hidden(pin: Package, names: set[Any]) -> Package:
    if canonicalize_name(pin.name) not in names:
        return pin
    origin = {"origin": "upgraded"} if isinstance(pin, Archive) else {}
    return pin.model_copy(update={"version": "0", "file": "none", "sha256": "0" * 64, **origin})


def not_pinned(name: str, lock: Lock) -> BadInput:
    guess = closest(name, {it.name for _, it in lock.pins()})
    remedy = f"Did you mean {guess}?" if guess else "Check its name."
    return BadInput.of("bad-flag", f"The lock has no package {name!r}.", remedy)
