"""Which packages share a layer. It follows from the lock alone."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from gpurig.layers.cache import layer_key
from gpurig.layers.environment import IMAGE_LAYOUT, Layout
from gpurig.lock.model import Installer, Lock, Package, Wheel
from gpurig.store.store import Pinned

BIG_WHEEL_BYTES = 8_000_000
# Docker allows about 125 layers, and images built FROM this one need some.
MOST_BIG_WHEELS = 40

Kind = Literal[
    "cuda", "installer", "debian-toolkit", "library", "compiler", "python", "wheels", "os", "apt"
]


@dataclass(frozen=True)
class LayerPlan:
    name: str
    kind: Kind
    packages: tuple[Package, ...]
    # Other layers whose contents shape this one.
    needs: tuple["LayerPlan", ...] = ()
    installer: Installer | None = None
    layout: Layout = IMAGE_LAYOUT

    @property
    def key(self) -> str:
        pins = [(package.name, package.version, package.sha256) for package in self.packages]
        installer = self.installer and self.installer.model_dump(exclude={"size"})
        needs = [needed.key for needed in self.needs]
        return layer_key(self.kind, pins, needs, installer, self.layout.prefix)

    @property
    def files(self) -> list[Pinned]:
        return [*self.packages, *([self.installer.pinned] if self.installer else [])]


def os_plan(lock: Lock) -> LayerPlan:
    return LayerPlan("os", "os", lock.debian.base)


def plan_layers(lock: Lock, layout: Layout = IMAGE_LAYOUT) -> list[LayerPlan]:
    """From the bottom up: the big and stable first, so that a small change moves few bytes."""
    cuda = _cuda_plan(lock)
    libraries = [
        plan for name in ("cudnn", "nccl") if (plan := _conda_plan(lock, name, "library")).packages
    ]
    placed = partial(LayerPlan, layout=layout)
    compiler = [placed("compiler", "compiler", lock.compiler.packages)] if lock.compiler else []
    python = replace(_conda_plan(lock, "python", "python"), layout=layout)
    big = _big_wheels(lock)
    small = tuple(wheel for wheel in lock.pypi.wheels if wheel not in big)
    return [
        cuda,
        *libraries,
        *compiler,
        python,
        *(placed(f"wheel-{wheel.name}", "wheels", (wheel,), (python,)) for wheel in big),
        os_plan(lock),
        LayerPlan("apt", "apt", lock.debian.extra, (os_plan(lock), cuda, *libraries)),
        placed("small-wheels", "wheels", small, (python,)),
    ]


def _cuda_plan(lock: Lock) -> LayerPlan:
    if lock.installer:
        return LayerPlan("cuda", "installer", lock.debian.toolkit, (os_plan(lock),), lock.installer)
    if lock.debian.toolkit_source == "debian":
        return LayerPlan("cuda", "debian-toolkit", lock.debian.toolkit)
    return _conda_plan(lock, "cuda", "cuda")


def _conda_plan(lock: Lock, name: str, kind: Kind) -> LayerPlan:
    return LayerPlan(name, kind, tuple(it for it in lock.conda.packages if it.layer == name))


def _big_wheels(lock: Lock) -> list[Wheel]:
    big = [wheel for wheel in lock.pypi.wheels if wheel.size >= BIG_WHEEL_BYTES]
    return sorted(big, key=lambda w: (w.name != "torch", -w.size, w.name))[:MOST_BIG_WHEELS]
