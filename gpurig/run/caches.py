"""The folders in which downloaded weights and compiled kernels last from one run to the next."""

import hashlib
from collections.abc import Iterator

from gpurig.spec.run_settings import Mount
from gpurig.store.cache import cache_folder

# Within the home folder: torch hub and Hugging Face, Keras, torch before 1.1, and MXNet.
_WEIGHTS = (".cache", ".keras", ".torch", ".mxnet")
# CUDA's own cache of compiled PTX, CuPy's, Triton's and torch's.
_KERNELS = (".nv", ".cupy", ".triton", ".torch_extensions")


def cache_mounts(home: str, stack: str) -> Iterator[Mount]:
    """All projects share the weights. Kernels are kept apart for each `stack` of versions."""
    kernels = cache_folder("kernels") / hashlib.sha256(stack.encode()).hexdigest()
    for parent, names in ((cache_folder("weights"), _WEIGHTS), (kernels, _KERNELS)):
        for name in names:
            (parent / name[1:]).mkdir(parents=True, exist_ok=True)
            yield Mount(parent / name[1:], f"{home}/{name}")


def cache_variables(home: str) -> dict[str, str]:
    """Old releases of torch compile in /tmp, and CUDA's usual cache is too small."""
    return {"TORCH_EXTENSIONS_DIR": f"{home}/{_KERNELS[-1]}", "CUDA_CACHE_MAXSIZE": str(1 << 32)}
