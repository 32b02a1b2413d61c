"""Resolves only the requests that a spec has gained, where that gives what a full run would.

A full run asks the index about every package of the lock, which takes longer than the rest of a
small build.
"""

from collections.abc import Sequence
from dataclasses import replace

from gpurig.frameworks import names_a_framework
from gpurig.lock.model import PypiLock, PythonPackages
from gpurig.lock.python_solver import PythonSolver, ResolveRequest
from gpurig.lock.uv import NoSolution, Pin
from gpurig.spec.requirement_lines import name_in


def added_requests(earlier: PypiLock, requests: Sequence[str]) -> list[str]:
    """Return the new requests, or none if any could change what is asked of a pinned package."""
    added = sorted(set(requests) - set(earlier.requests))
    pinned = {it.name for it in earlier.installed.packages}
    names = [name_in(it) or "" for it in added]
    if set(earlier.requests) - set(requests) or pinned & set(names):
        return []
    return [] if any(map(names_a_framework, names)) else added


def solve_added(
    added: Sequence[str], whole: ResolveRequest, earlier: PypiLock, solver: PythonSolver
) -> tuple[PythonPackages, dict[str, Pin]] | None:
    """Return the earlier solution joined with that of `added`, or None if the two disagree.

    The earlier pins are only preferred, so a new package is not held back in order to fit them.
    """
    packages = earlier.installed.packages
    # The sources' build requirements follow the other pins, so any new pin can move them.
    if not added or earlier.sources or any(it.origin for it in packages):
        return None
    try:
        found = solver.solve_to_wheels(replace(whole, requests=added))
    except NoSolution:
        return None  # The full run explains it.
    if found is None:
        return None
    wheels, new_pins = found
    joined = {it.name: it for it in earlier.wheels}
    if any(joined.setdefault(it.name, it) != it for it in wheels):
        return None
    pins = {it.name: Pin(it.version, earlier.required_by.get(it.name, ())) for it in packages}
    for name, pin in new_pins.items():
        pins[name] = Pin(pin.version, (*pin.asked_by, *earlier.required_by.get(name, ())))
    return PythonPackages(wheels=tuple(joined.values())), pins
