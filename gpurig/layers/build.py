"""Builds the planned layers that the cache lacks."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import TypeVar

from gpurig.image.base_image import stored_layer
from gpurig.image.entries import Entry
from gpurig.image.oci import Layer
from gpurig.image.unpack import unpack
from gpurig.layers.cache import cached_layer, save_layer
from gpurig.layers.conda import install_packages, prefix_entries, python_entries
from gpurig.layers.debian import apt_entries, base_apt_entries, os_entries
from gpurig.layers.environment import BUILD_TOOLS, PREFIX, Layout
from gpurig.layers.from_source import SourceBuilder
from gpurig.layers.plan import LayerPlan, plan_layers
from gpurig.layers.project import built_wheel, project_entries, stage_step
from gpurig.layers.schedule import Schedule
from gpurig.layers.toolkit import (
    compiler_entries,
    cuda_entries,
    installer_entries,
    library_entries,
    unpacked_toolkit_entries,
)
from gpurig.layers.wheels import WheelFile, compiled_entries, wheel_entries
from gpurig.lock.addresses import addresses
from gpurig.lock.model import Archive, CondaPackage, Deb, Lock, LockedStep, Package, Source, Wheel
from gpurig.lock.wheel_contents import files_of
from gpurig.sandbox.base import Sandbox
from gpurig.store.cache import scratch
from gpurig.store.store import Store

_PackageT = TypeVar("_PackageT", bound=Package)
_Entries = Iterable[Entry] | AbstractContextManager[Iterable[Entry]]
# Hears of the bottom layers that are ready, each time that a layer has been built.
OnLowest = Callable[[Sequence[Layer]], None]

# A host has a system of its own.
_SYSTEM = ("os", "apt")


def build_layers(
    plans: Sequence[LayerPlan],
    lock: Lock,
    store: Store,
    sandbox: Callable[[], Sandbox],
    on_lowest: OnLowest | None = None,
) -> list[Layer]:
    """Whatever a missing one needs is built too."""
    layers: dict[str, Layer] = {}
    missing: dict[str, LayerPlan] = {}

    def look_for(plan: LayerPlan) -> None:
        if plan.key in layers or plan.key in missing:
            return
        if found := cached_layer(plan.name, plan.key):
            layers[plan.key] = found
            return
        for needed in plan.needs:
            look_for(needed)
        missing[plan.key] = plan

    for plan in plans:
        look_for(plan)
    todo = list(missing.values())
    files = [it for plan in todo for it in plan.own_files]

    def on_built() -> None:
        ready = takewhile(lambda plan: plan.key in layers, plans)
        if on_lowest:
            on_lowest([layers[plan.key] for plan in ready])

    if todo:
        with scratch() as shared:
            builder = _Builder(lock, store, sandbox, shared)
            Schedule(todo, layers).run(
                partial(store.ensure, files, partial(addresses, lock)),
                lambda plan: builder.built(plan, [layers[it.key] for it in plan.needs], todo),
                on_built,
            )
    # Two plans with one key can differ in name.
    return [replace(layers[plan.key], name=plan.name) for plan in plans]


@dataclass(frozen=True)
class _Builder:
    lock: Lock
    store: Store
    sandbox: Callable[[], Sandbox]
    shared: Path
    unpacking: threading.Lock = field(default_factory=threading.Lock)

    def built(
        self, plan: LayerPlan, needs: Sequence[Layer], missing: Sequence[LayerPlan]
    ) -> dict[str, Layer]:
        if plan.from_base:
            base, number = plan.from_base
            return {plan.key: stored_layer(self.store.path(base), plan.name, base.layers[number])}
        if plan.kind == "source":
            return self._wheels([it for it in missing if it.bench == plan.bench], needs)
        self.store.progress.say(f"Building layer {plan.name}")
        with ExitStack() as held:
            work = held.enter_context(scratch())
            make = self._in_the_sandbox if plan.is_sandboxed else self._assembled
            made = make(plan, needs, work)
            entries = held.enter_context(made) if isinstance(made, AbstractContextManager) else made
            return {plan.key: save_layer(plan.name, plan.key, entries)}

    def _wheels(self, plans: Sequence[LayerPlan], needs: Sequence[Layer]) -> dict[str, Layer]:
        """Sources with the same build needs share one sandbox, which takes seconds to set up."""
        keys = {_of_type(Source, plan)[0]: plan.key for plan in plans}
        self.store.progress.say(f"Building {', '.join(it.name for it in keys)} from source")
        wheels = self._bench(plans[0], needs).wheels(list(keys), self.lock.pypi.as_of)
        return {keys[it]: save_layer(it.name, keys[it], [wheel]) for it, wheel in wheels}

    def _bench(self, plan: LayerPlan, needs: Sequence[Layer]) -> SourceBuilder:
        return SourceBuilder(needs, dict(plan.variables), self.store, self.sandbox())

    def _assembled(self, plan: LayerPlan, needs: Sequence[Layer], work: Path) -> _Entries:
        python, store, layout = self.lock.python, self.store, plan.layout
        conda = _of_type(CondaPackage, plan)
        match plan.kind:
            case "cuda":
                return cuda_entries(conda, self.lock.cuda, store, work)
            case "debian-toolkit":
                source, debs = self.lock.debian_toolkit, _of_type(Deb, plan)
                assert source
                return unpacked_toolkit_entries(source, debs, self.lock.cuda, store, work)
            case "library":
                return library_entries(plan.name, conda, store, work)
            case "compiler":
                return compiler_entries(conda, store, work, layout)
            case "tools":
                staged = install_packages(conda, layout.moved(BUILD_TOOLS), store, work)
                return prefix_entries(staged, BUILD_TOOLS)
            case "python":
                return python_entries(conda, python, store, work, layout)
            case "files":
                return project_entries(_of_type(Archive, plan)[0], store)
        wheels = self._wheel_files(plan, needs, work)
        return wheel_entries(
            wheels, python, self._interpreter(needs[0]), work, layout, plan.features
        )

    def _wheel_files(self, plan: LayerPlan, needs: Sequence[Layer], work: Path) -> list[WheelFile]:
        if plan.kind == "built-wheels":
            return [
                built_wheel(source, built, self.lock.python, self.store, work, plan.layout)
                for source, built in zip(_of_type(Source, plan), needs[1:], strict=True)
            ]
        wheels = []
        for wheel in _of_type(Wheel, plan):
            lost = files_of([it for loser, it in plan.yields if loser == wheel.name], self.store)
            wheels.append(WheelFile(wheel.file, self.store.path(wheel), frozenset(lost)))
        return wheels

    def _in_the_sandbox(self, plan: LayerPlan, needs: Sequence[Layer], work: Path) -> _Entries:
        debs, store = _of_type(Deb, plan), self.store
        if plan.installer:
            return installer_entries(plan.installer, debs, needs[0], store, self.sandbox())
        if plan.step:
            return self._step(plan, plan.step, needs, work)
        if plan.kind == "os":
            return os_entries(debs, store, self.sandbox(), work)
        if plan.needs[0].from_base:
            return base_apt_entries(debs, needs, store, self.sandbox(), work)
        count = sum(needed.kind in ("os", "apt") for needed in plan.needs)
        return apt_entries(debs, needs[:count], needs[count:], store, self.sandbox(), work)

    @contextmanager
    def _step(
        self, plan: LayerPlan, step: LockedStep, needs: Sequence[Layer], work: Path
    ) -> Iterator[Iterable[Entry]]:
        python = next(it for it, of in zip(needs, plan.needs, strict=True) if of.kind == "python")
        version, interpreter = self.lock.python, self._interpreter(python)
        with self._bench(plan, needs).step_run(step) as output:
            wheels = stage_step(step.name, output, work)
            (work / "files").mkdir(exist_ok=True)
            yield [
                *compiled_entries(work / "files", version, interpreter),
                *wheel_entries(wheels, version, interpreter, work, plan.layout, plan.features),
            ]

    def _interpreter(self, python_layer: Layer) -> Path:
        root = self.shared / "python"
        with self.unpacking:
            if not root.exists():
                with python_layer.entries() as entries:
                    unpack(entries, root, keep_owners=False)
        return root / PREFIX.lstrip("/") / "bin" / "python"


def _of_type(kind: type[_PackageT], plan: LayerPlan) -> list[_PackageT]:
    return [package for package in plan.packages if isinstance(package, kind)]


def prefixed_layers(
    lock: Lock, layout: Layout, store: Store, sandbox: Callable[[], Sandbox]
) -> list[Layer]:
    """From the bottom, without the settings. A system layer is built only if another needs it."""
    plans = [plan for plan in plan_layers(lock, layout) if plan.kind not in _SYSTEM]
    return build_layers(plans, lock, store, sandbox)
