"""Lets a sandbox start from layers that the engine already holds, in an image that was built."""

from gpurig.image.oci import Layer, memory_layer
from gpurig.image.whiteouts import whiteout_entry
from gpurig.layers.cache import cached_layer
from gpurig.layers.environment import CUDA_HOME, PREFIX
from gpurig.layers.plan import Planner
from gpurig.lock.model import Lock


def image_stack(lock: Lock, top: Layer) -> list[Layer]:
    """Return layers that give the lock's Debian system up to `top`, or none if any is not cached.

    Docker knows a layer only together with those below it, and in an image the environment lies
    below Debian. So these are the image's lowest layers, and a last one that hides the environment.
    """
    stack = []
    for plan in Planner(lock).lowest_layers():
        if plan.is_scaffold:
            continue
        if (layer := cached_layer(plan.name, plan.key)) is None:
            break
        stack.append(layer)
        if layer.digest == top.digest:
            hidden = [whiteout_entry(it.lstrip("/")) for it in (PREFIX, CUDA_HOME)]
            return [*stack, memory_layer("hidden", hidden)]
    return []
