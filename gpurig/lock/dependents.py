"""Finds what made a lock pin a package."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from debian.debfile import DebFile
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from gpurig.lock.addresses import addresses
from gpurig.lock.conda import dependencies_of
from gpurig.lock.metadata import wheel_metadata
from gpurig.lock.model import Lock, Package
from gpurig.lock.uv import SPEC
from gpurig.spec.requirement_lines import Line, name_in
from gpurig.store.store import Store

_Graph = Mapping[str, Sequence[str]]  # For each package, those that need it.


@dataclass(frozen=True)
class Reason:
    kind: str
    name: str
    version: str
    # Each leads from a package that was asked for by name down to this one.
    chains: list[list[str]]


def reasons(name: str, lock: Lock, lines: Sequence[Line], store: Store) -> Iterator[Reason]:
    """Yield a reason for each kind of package that the lock has under this name."""
    for kind, pin in lock.pins():
        if isinstance(pin, Package) and canonicalize_name(pin.name) == canonicalize_name(name):
            if kind in ("wheel", "source"):
                graph = lock.pypi.required_by or _python_graph(lock, lines, store)
            else:
                graph = {"deb": _debian_graph, "conda": _conda_graph}.get(kind, _none)(lock, store)
            yield Reason(kind, pin.name, pin.version, _chains(pin.name, graph))


def _chains(name: str, graph: _Graph) -> list[list[str]]:
    """Return the shortest chain from each package that was asked for."""
    paths, chains = {name: [name]}, []
    for current in (queue := [name]):
        for parent in graph.get(current, ()):
            if parent == SPEC:
                chains.append(paths[current])
            elif parent not in paths:
                paths[parent] = [parent, *paths[current]]
                queue.append(parent)
    return chains


def _inverted(needs: Mapping[str, Sequence[str]]) -> _Graph:
    graph: dict[str, list[str]] = {}
    for parent, names in needs.items():
        for name in names:
            graph.setdefault(name, []).append(parent)
    return graph


def _none(lock: Lock, store: Store) -> _Graph:
    return {}


def _python_graph(lock: Lock, lines: Sequence[Line], store: Store) -> _Graph:
    """For a lock that does not record its dependencies, read them from its wheels."""
    store.ensure(lock.pypi.wheels, partial(addresses, lock))
    asked = [*map(name_in, lock.pypi.requests), *(it.name for it in lines if not it.is_constraint)]
    needs = {SPEC: [it for it in asked if it]}
    for wheel in lock.pypi.wheels:
        required = map(Requirement, wheel_metadata(store.path(wheel), wheel.file).requires)
        always = (it for it in required if Line(marker=str(it.marker or "")).applies(lock.python))
        needs[wheel.name] = [canonicalize_name(it.name) for it in always]
    return _inverted(needs)


def _conda_graph(lock: Lock, store: Store) -> _Graph:
    needs = {**dependencies_of(lock.conda.packages), SPEC: lock.conda.requests}
    return _inverted({name: [re.split(r"[ <>=!~]", it)[0] for it in needs[name]] for name in needs})


def _debian_graph(lock: Lock, store: Store) -> _Graph:
    debs = lock.debian.base + lock.debian.extra
    store.ensure(debs, partial(addresses, lock))
    needs, provider = (
        {SPEC: [it.partition("=")[0] for it in lock.debian.requests]},
        dict[str, str](),
    )
    for deb in debs:
        with suppress(ValueError), DebFile(str(store.path(deb))) as package:
            fields = package.debcontrol()
            needs[deb.name] = _names(
                f"{fields.get('Depends', '')}, {fields.get('Pre-Depends', '')}"
            )
            provider |= dict.fromkeys(_names(fields.get("Provides", "")), deb.name)
    provider |= {it.name: it.name for it in debs}
    return _inverted({name: [provider.get(it, it) for it in needs[name]] for name in needs})


def _names(relations: str) -> list[str]:
    return re.findall(r"(?:^|[,|]) *([a-z0-9][a-z0-9+.-]*)", relations)
