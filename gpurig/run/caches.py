"""The folders in which downloaded weights and compiled kernels last from one run to the next."""

import hashlib
from collections.abc import Iterator

from gpurig.frameworks import FRAMEWORKS, weight_folders
from gpurig.spec.run_settings import Mount
from gpurig.store.cache import cache_folder

# CUDA's own cache of compiled PTX, CuPy's and Triton's.
_COMMON_KERNELS = (".nv", ".cupy", ".triton")
_FRAMEWORK_KERNELS = {
    name: it for member in FRAMEWORKS for name, it in member.caches.kernels.items()
}


def cache_mounts(home: str, stack: str) -> Iterator[Mount]:
    """All projects share the weights. Kernels are kept apart for each `stack` of versions."""
    kernels = cache_folder("kernels") / hashlib.sha256(stack.encode()).hexdigest()
    compiled = [*_COMMON_KERNELS, *_FRAMEWORK_KERNELS.values()]
    for parent, names in ((cache_folder("weights"), weight_folders()), (kernels, compiled)):
        for name in names:
            (parent / name[1:]).mkdir(parents=True, exist_ok=True)
            yield Mount(parent / name[1:], f"{home}/{name}")


def cache_variables(home: str) -> dict[str, str]:
    """Point the frameworks at their folders, and enlarge CUDA's cache, which is too small."""
    folders = {variable: f"{home}/{name}" for variable, name in _FRAMEWORK_KERNELS.items()}
    return folders | {"CUDA_CACHE_MAXSIZE": str(1 << 32)}
