"""Builds the planned layers that the cache lacks."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from gpurig.image.entries import Entry
from gpurig.image.oci import Layer
from gpurig.image.unpack import unpack
from gpurig.layers.cache import cached_layer, save_layer
from gpurig.layers.compiler import compiler_entries
from gpurig.layers.conda import python_entries
from gpurig.layers.cuda import cuda_entries, library_entries
from gpurig.layers.debian import apt_entries, os_entries
from gpurig.layers.debian_toolkit import debian_toolkit_entries
from gpurig.layers.environment import PREFIX
from gpurig.layers.nvidia_installer import installer_entries
from gpurig.layers.plan import LayerPlan
from gpurig.layers.wheels import wheel_entries
from gpurig.lock.addresses import addresses
from gpurig.lock.model import CondaPackage, Deb, Lock, Package, Wheel
from gpurig.sandbox.base import Sandbox
from gpurig.store.cache import scratch
from gpurig.store.store import Store

_PackageT = TypeVar("_PackageT", bound=Package)


def build_layers(
    plans: Sequence[LayerPlan], lock: Lock, store: Store, sandbox: Callable[[], Sandbox]
) -> list[Layer]:
    """The plans must include those that they need."""
    layers = {plan.name: found for plan in plans if (found := cached_layer(plan.name, plan.key))}
    missing = [plan for plan in plans if plan.name not in layers]
    store.ensure([p for plan in missing for p in plan.files], partial(addresses, lock))
    with scratch() as shared:
        builder = _Builder(lock, store, sandbox, shared)
        # The OS first, since NVIDIA's installer runs on it, though its layer lies lower.
        for plan in sorted(missing, key=lambda plan: plan.kind != "os"):
            store.progress.say(f"Building layer {plan.name}")
            with builder.entries(plan, [layers[needed.name] for needed in plan.needs]) as entries:
                layers[plan.name] = save_layer(plan.name, plan.key, entries)
    return [layers[plan.name] for plan in plans]


@dataclass(frozen=True)
class _Builder:
    lock: Lock
    store: Store
    sandbox: Callable[[], Sandbox]
    shared: Path

    @contextmanager
    def entries(self, plan: LayerPlan, needs: Sequence[Layer]) -> Iterator[Iterable[Entry]]:
        python, store, layout = self.lock.python, self.store, plan.layout
        with scratch() as work:
            match plan.kind:
                case "cuda":
                    yield cuda_entries(_of_type(CondaPackage, plan), self.lock.cuda, store, work)
                case "installer":
                    assert plan.installer
                    tools, sandbox = _of_type(Deb, plan), self.sandbox()
                    with installer_entries(plan.installer, tools, needs[0], store, sandbox) as made:
                        yield made
                case "debian-toolkit":
                    yield debian_toolkit_entries(_of_type(Deb, plan), self.lock.cuda, store, work)
                case "library":
                    yield library_entries(plan.name, _of_type(CondaPackage, plan), store, work)
                case "compiler":
                    yield compiler_entries(_of_type(CondaPackage, plan), store, work, layout)
                case "python":
                    yield python_entries(_of_type(CondaPackage, plan), python, store, work, layout)
                case "wheels":
                    wheels, interpreter = _of_type(Wheel, plan), self._interpreter(needs[0])
                    yield wheel_entries(wheels, python, interpreter, store, work, layout)
                case "os":
                    with os_entries(_of_type(Deb, plan), store, self.sandbox(), work) as entries:
                        yield entries
                case "apt":
                    debs, (base, *cuda) = _of_type(Deb, plan), needs
                    with apt_entries(debs, base, cuda, store, self.sandbox()) as entries:
                        yield entries

    def _interpreter(self, python_layer: Layer) -> Path:
        root = self.shared / "python"
        if not root.exists():
            with python_layer.entries() as entries:
                unpack(entries, root, keep_owners=False)
        return root / PREFIX.lstrip("/") / "bin" / "python"


def _of_type(kind: type[_PackageT], plan: LayerPlan) -> list[_PackageT]:
    return [package for package in plan.packages if isinstance(package, kind)]
