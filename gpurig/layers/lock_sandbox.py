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
from gpurig.layers.image_stack import image_stack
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
        """Run a script on the Debian base of the `earlier` lock, or else of the default lock."""
        # apt and its keyring come from pinned files, so the build machine need not run Debian.
        trusted = earlier or read_lock(lock_path(shipped.DEFAULT_SPEC))
        [base] = build_layers([os_plan(trusted)], trusted, self.store, lambda: self.machine.sandbox)
        job = Job(base, script, inputs, arguments, may_split=True, stack=image_stack(trusted, base))
        with self.machine.sandbox.run(job) as result:
            return result.process

    def describe(self, sources: Sequence[Source], lock: Lock) -> Sequence[SourceMetadata]:
        return describe(sources, lock, self.store, lambda: self.machine.sandbox)


def describe(
    sources: Sequence[Source], lock: Lock, store: Store, sandbox: Callable[[], Sandbox]
) -> list[SourceMetadata]:
    """Return the metadata of each source, from the cache or else from its build backend.

    Sources that need the same layers and variables share one sandbox.
    """
    planner = Planner(lock)
    plans = {source: planner.source(source) for source in sources}
    found = {
        source: description
        for source, plan in plans.items()
        if (description := _cached_metadata(plan))
    }
    groups: dict[str, list[Source]] = {}
    for source in (it for it in plans if it not in found):
        groups.setdefault(plans[source].bench, []).append(source)
    for group in groups.values():
        plan = plans[group[0]]
        layers = build_layers(plan.needs, lock, store, sandbox)
        store.progress.say(f"Asking {', '.join(it.name for it in group)} for metadata")
        builder = SourceBuilder(layers, dict(plan.variables), store, sandbox())
        for source, description in zip(group, builder.describe(group), strict=True):
            found[source] = description
            if description.metadata:
                with atomic_write(_record_path(plans[source])) as file:
                    file.write(json.dumps(asdict(description) | {"log": ""}).encode())
    return [found[source] for source in sources]


def _record_path(plan: LayerPlan) -> Path:
    return cache_folder("uv") / f"gpurig-{plan.key}.json"


def _cached_metadata(plan: LayerPlan) -> SourceMetadata | None:
    with suppress(OSError, ValueError, TypeError):
        return SourceMetadata(**json.loads(_record_path(plan).read_bytes()))
    return None
