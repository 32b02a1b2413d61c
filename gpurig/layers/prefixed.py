"""The layers that a host gets: those of the image that fill its prefix and its toolkit."""

from collections.abc import Callable

from gpurig.image.oci import Layer
from gpurig.layers.build import build_layers
from gpurig.layers.environment import Layout
from gpurig.layers.plan import plan_layers
from gpurig.lock.model import Lock
from gpurig.sandbox.base import Sandbox
from gpurig.store.store import Store

# A host has a system of its own.
_SYSTEM = ("os", "apt")


def prefixed_layers(
    lock: Lock, layout: Layout, store: Store, sandbox: Callable[[], Sandbox]
) -> list[Layer]:
    """From the bottom, without the settings. A system layer is built only if another needs it."""
    plans = [plan for plan in plan_layers(lock, layout) if plan.kind not in _SYSTEM]
    return build_layers(plans, lock, store, sandbox)
