"""Asks sources for their metadata in the sandbox, once each."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from gpurig.layers.build import build_layers
from gpurig.layers.from_source import Workbench
from gpurig.layers.plan import LayerPlan, Planner
from gpurig.lock.model import Lock, Source
from gpurig.lock.python_solver import Description
from gpurig.sandbox.base import Sandbox
from gpurig.store.cache import cache_folder, replacing
from gpurig.store.store import Store


def describe(
    sources: Sequence[Source], lock: Lock, store: Store, sandbox: Callable[[], Sandbox]
) -> list[Description]:
    planner = Planner(lock)
    plans = {source: planner.source(source) for source in sources}
    found = {source: said for source, plan in plans.items() if (said := _remembered(plan))}
    groups: dict[str, list[Source]] = {}
    for source in (it for it in plans if it not in found):
        groups.setdefault(plans[source].bench, []).append(source)
    for group in groups.values():
        plan = plans[group[0]]
        layers = build_layers(plan.needs, lock, store, sandbox)
        store.progress.say(f"Asking {', '.join(it.name for it in group)} for metadata")
        bench = Workbench(layers, dict(plan.variables), store, sandbox())
        for source, said in zip(group, bench.describe(group), strict=True):
            found[source] = said
            if said.metadata:
                with replacing(_record(plans[source])) as file:
                    file.write(json.dumps(asdict(said) | {"log": ""}).encode())
    return [found[source] for source in sources]


def _record(plan: LayerPlan) -> Path:
    return cache_folder("uv") / f"gpurig-{plan.key}.json"


def _remembered(plan: LayerPlan) -> Description | None:
    with suppress(OSError, ValueError, TypeError):
        return Description(**json.loads(_record(plan).read_bytes()))
    return None
