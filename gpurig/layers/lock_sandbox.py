"""The sandbox that locking uses, to run apt and to ask sources for their metadata."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from subprocess import CompletedProcess

from gpurig import shipped
from gpurig.layers.build import build_layers
from gpurig.layers.from_source import SourceBuilder
from gpurig.layers.plan import LayerPlan, Planner, os_plan
from gpurig.lock.file import read_lock
from gpurig.lock.model import Lock, Source
from gpurig.lock.python_solver import SourceMetadata
from gpurig.sandbox.base import Job, Sandbox
from gpurig.sandbox.machine import Machine
from gpurig.spec.locate import lock_path
from gpurig.store.cache import atomic_write, cache_folder
from gpurig.store.store import Store


@dataclass(frozen=True)
class LockSandbox:
    """Implements `lock.update.SolverSandbox`."""

    store: Store
    machine: Machine

    def run_on_base(
        self,
        earlier: Lock | None,
        script: Path,
        inputs: Mapping[str, Path | bytes],
        arguments: Sequence[str],
    ) -> CompletedProcess[str]:
        # apt and its keyring come from pinned files, so the builder need not be Debian.
        trusted = earlier or read_lock(lock_path(shipped.DEFAULT_SPEC))
        [base] = build_layers([os_plan(trusted)], trusted, self.store, lambda: self.machine.sandbox)
        job = Job(base, script, inputs, arguments, may_split=True)
        with self.machine.sandbox.run(job) as result:
            return result.process

    def describe(self, sources: Sequence[Source], lock: Lock) -> Sequence[SourceMetadata]:
        return describe(sources, lock, self.store, lambda: self.machine.sandbox)


def describe(
    sources: Sequence[Source], lock: Lock, store: Store, sandbox: Callable[[], Sandbox]
) -> list[SourceMetadata]:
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
        bench = SourceBuilder(layers, dict(plan.variables), store, sandbox())
        for source, said in zip(group, bench.describe(group), strict=True):
            found[source] = said
            if said.metadata:
                with atomic_write(_record(plans[source])) as file:
                    file.write(json.dumps(asdict(said) | {"log": ""}).encode())
    return [found[source] for source in sources]


def _record(plan: LayerPlan) -> Path:
    return cache_folder("uv") / f"gpurig-{plan.key}.json"


def _remembered(plan: LayerPlan) -> SourceMetadata | None:
    with suppress(OSError, ValueError, TypeError):
        return SourceMetadata(**json.loads(_record(plan).read_bytes()))
    return None
