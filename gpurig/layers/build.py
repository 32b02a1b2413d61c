"""Builds the planned layers that are not in the cache."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import TypeVar

from gpurig.image.base_image import stored_layer
from gpurig.image.entries import Entry
from gpurig.image.oci import Layer
from gpurig.layers.bridge import bridge_entries, compile_bridge, require_complete
from gpurig.layers.cache import cached_layer, save_layer
from gpurig.layers.conda import install_packages, package_entries, prefix_entries, python_entries
from gpurig.layers.debian import apt_entries, base_apt_entries, os_entries
from gpurig.layers.environment import BUILD_TOOLS, Layout
from gpurig.layers.from_source import SourceBuilder
from gpurig.layers.image_stack import image_stack
from gpurig.layers.interpreter import interpreter_of
from gpurig.layers.library_links import linked_to_wheels
from gpurig.layers.nvcc import kernel_cache_entries, nvcc_entries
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
from gpurig.versions import numbers

_PackageT = TypeVar("_PackageT", bound=Package)
_Entries = Iterable[Entry] | AbstractContextManager[Iterable[Entry]]
# Called after each layer but the last is built, with the unbroken run of finished layers from the
# bottom of the image, so that an engine can start to load them.
OnLowest = Callable[[Sequence[Layer]], None]

# The kinds of layer that a host does not get, because it already has an operating system.
_SYSTEM_KINDS = ("os", "apt")


def build_layers(
    plans: Sequence[LayerPlan],
    lock: Lock,
    store: Store,
    sandbox: Callable[[], Sandbox],
    on_lowest: OnLowest | None = None,
) -> list[Layer]:
    """Return a layer for each plan, in order, taking it from the cache or building it.

    The layers that a missing layer needs are built too. `sandbox` is called only if a layer has to
    be built in one.
    """
    layers: dict[str, Layer] = {}
    missing: dict[str, LayerPlan] = {}

    def find_or_queue(plan: LayerPlan) -> None:
        if plan.key in layers or plan.key in missing:
            return
        if found := cached_layer(plan.name, plan.key):
            layers[plan.key] = found
            return
        for needed in plan.needs:
            find_or_queue(needed)
        missing[plan.key] = plan

    for plan in plans:
        find_or_queue(plan)
    todo = list(missing.values())
    files = [it for plan in todo for it in plan.own_files]

    def on_built() -> None:
        ready = list(takewhile(lambda plan: plan.key in layers, plans))
        if on_lowest and len(ready) < len(plans):
            on_lowest([layers[plan.key] for plan in ready])

    if todo:
        with ThreadPoolExecutor(1) as cleaner:
            builder = _Builder(lock, store, sandbox, cleaner)
            Schedule(todo, layers).run(
                partial(store.ensure, files, partial(addresses, lock)),
                lambda plan: builder.build(plan, [layers[it.key] for it in plan.needs], todo),
                on_built,
            )
    # Two plans with the same key share one layer, but each keeps its name.
    return [replace(layers[plan.key], name=plan.name) for plan in plans]


def prefixed_layers(
    lock: Lock, layout: Layout, store: Store, sandbox: Callable[[], Sandbox]
) -> list[Layer]:
    """Return the layers to unpack on a host at `layout`, from the bottom up.

    The settings are left out. So are the Debian layers, which are built only if another layer needs
    them.
    """
    plans = [plan for plan in plan_layers(lock, layout) if plan.kind not in _SYSTEM_KINDS]
    return build_layers(plans, lock, store, sandbox)


@dataclass(frozen=True)
class _Builder:
    """Builds one layer at a time for each of the threads that share it."""

    lock: Lock
    store: Store
    sandbox: Callable[[], Sandbox]
    # Removes a finished layer's scratch folder, which can take as long as building the layer.
    cleaner: Executor

    def build(
        self, plan: LayerPlan, needs: Sequence[Layer], missing: Sequence[LayerPlan]
    ) -> dict[str, Layer]:
        """Build and cache the layer of `plan`, and return the new layers by key.

        `needs` are the layers of `plan.needs`. A source is built together with all the `missing`
        sources that can share its sandbox, so there can be several new layers.
        """
        if plan.from_base:
            base, number = plan.from_base
            return {plan.key: stored_layer(self.store.path(base), plan.name, base.layers[number])}
        if plan.kind == "source":
            return self._build_wheels([it for it in missing if it.bench == plan.bench], needs)
        self.store.progress.say(f"Building layer {plan.name}")
        with ExitStack() as staging, ExitStack() as stack:
            work = staging.enter_context(scratch())
            make = self._sandboxed_entries if plan.is_sandboxed else self._unpacked_entries
            contents = make(plan, needs, work)
            entries = (
                stack.enter_context(contents)
                if isinstance(contents, AbstractContextManager)
                else contents
            )
            if plan.site_packages:
                entries = linked_to_wheels(entries, plan.links_to, plan.site_packages, self.store)
            layer = save_layer(plan.name, plan.key, entries)
            stack.close()
            self.cleaner.submit(staging.pop_all().close)
        return {plan.key: layer}

    def _build_wheels(self, plans: Sequence[LayerPlan], needs: Sequence[Layer]) -> dict[str, Layer]:
        """Build a wheel from each plan's source, all in one sandbox, which is slow to set up."""
        keys = {_packages_of(Source, plan)[0]: plan.key for plan in plans}
        self.store.progress.say(f"Building {', '.join(it.name for it in keys)} from source")
        cuda, nvcc = plans[0].toolkit_release, self.lock.nvcc_release
        has_later_headers = cuda is not None and numbers(cuda)[0] < numbers(nvcc)[0]
        builder = self._source_builder(plans[0], needs)
        wheels = builder.wheels(list(keys), self.lock.pypi.as_of, has_later_headers)
        return {keys[it]: save_layer(it.name, keys[it], [wheel]) for it, wheel in wheels}

    def _source_builder(self, plan: LayerPlan, needs: Sequence[Layer]) -> SourceBuilder:
        return SourceBuilder(needs, dict(plan.variables), self.store, self.sandbox())

    def _unpacked_entries(self, plan: LayerPlan, needs: Sequence[Layer], work: Path) -> _Entries:
        """Return the entries of a layer that is made by unpacking files, with no sandbox."""
        python, store, layout = self.lock.python, self.store, plan.layout
        conda = _packages_of(CondaPackage, plan)
        match plan.kind:
            case "cuda":
                return cuda_entries(conda, self.lock.cuda, store, work)
            case "debian-toolkit":
                source, debs = self.lock.debian_toolkit, _packages_of(Deb, plan)
                assert source
                return unpacked_toolkit_entries(source, debs, self.lock.cuda, store, work)
            case "library":
                return library_entries(plan.name, conda, store, work)
            case "compiler":
                return compiler_entries(conda, store, work, layout)
            case "nvcc":
                assert self.lock.nvcc
                return nvcc_entries(self.lock.nvcc, str(plan.toolkit_release), store, work, layout)
            case "kernel-cache":
                return kernel_cache_entries(python)
            case "tools":
                staged = install_packages(conda, layout.moved(BUILD_TOOLS), store, work)
                return prefix_entries(staged, BUILD_TOOLS)
            case "python" | "conda-package":
                entries = python_entries if plan.kind == "python" else package_entries
                return entries(conda, python, store, work, layout)
            case "files":
                return project_entries(_packages_of(Archive, plan)[0], store)
        wheels = self._wheel_files(plan, needs, work)
        return wheel_entries(wheels, python, interpreter_of(needs[0]), work, layout, plan.features)

    def _wheel_files(self, plan: LayerPlan, needs: Sequence[Layer], work: Path) -> list[WheelFile]:
        """Return the wheels that the layer installs, each with the files to leave out of it."""
        if plan.kind == "built-wheels":
            return [
                built_wheel(source, built, self.lock.python, self.store, work, plan.layout)
                for source, built in zip(_packages_of(Source, plan), needs[1:], strict=True)
            ]
        wheels = []
        for wheel in _packages_of(Wheel, plan):
            overridden = files_of(
                [it for loser, it in plan.yields if loser == wheel.name], self.store
            )
            wheels.append(WheelFile(wheel.file, self.store.path(wheel), frozenset(overridden)))
        return wheels

    def _sandboxed_entries(self, plan: LayerPlan, needs: Sequence[Layer], work: Path) -> _Entries:
        """Return the entries of a layer that is made by running programs in the sandbox."""
        debs, store = _packages_of(Deb, plan), self.store
        if plan.installer:
            return installer_entries(plan.installer, debs, needs[0], store, self.sandbox())
        if plan.step:
            return self._step_entries(plan, plan.step, needs, work)
        if plan.bridge:
            library = compile_bridge(plan.bridge, debs, store, self.sandbox(), work)
            require_complete(plan.bridge, library, *self._wheel_files(plan, needs, work))
            interpreter = interpreter_of(needs[0])
            return bridge_entries(plan.bridge, library, self.lock.python, interpreter, work)
        if plan.kind == "os":
            return os_entries(debs, store, self.sandbox(), work)
        if plan.needs[0].from_base:
            return base_apt_entries(debs, needs, store, self.sandbox(), work)
        count = sum(needed.kind in ("os", "apt") for needed in plan.needs)
        system, stack = needs[:count], image_stack(self.lock, needs[count - 1])
        return apt_entries(debs, system, needs[count:], store, self.sandbox(), work, stack)

    @contextmanager
    def _step_entries(
        self, plan: LayerPlan, step: LockedStep, needs: Sequence[Layer], work: Path
    ) -> Iterator[Iterable[Entry]]:
        """Run a step, and yield its files and the installed contents of its wheels."""
        python = next(
            it for it, need in zip(needs, plan.needs, strict=True) if need.kind == "python"
        )
        version, interpreter = self.lock.python, interpreter_of(python)
        with self._source_builder(plan, needs).step_run(step) as output:
            wheels = stage_step(step.name, output, work)
            (work / "files").mkdir(exist_ok=True)
            yield [
                *compiled_entries(work / "files", version, interpreter),
                *wheel_entries(wheels, version, interpreter, work, plan.layout, plan.features),
            ]


def _packages_of(kind: type[_PackageT], plan: LayerPlan) -> list[_PackageT]:
    return [package for package in plan.packages if isinstance(package, kind)]
