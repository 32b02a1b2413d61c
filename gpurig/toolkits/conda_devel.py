"""conda-forge's CUDA libraries with nvcc and the headers, which it has from CUDA 12 on."""

from gpurig.toolkits import conda
from gpurig.toolkits.base import CondaPackages

_TOOLS = ("cuda-nvcc-impl", "cuda-cuobjdump", "cuda-profiler-api", "cuda-nvml-dev")


def requests(cuda: str) -> list[str]:
    headers = (f"{library}-dev" for library in conda.LIBRARIES)
    return list(dict.fromkeys([*conda.requests(cuda), *_TOOLS, *headers]))


NAME = "conda-devel"
CUDA = ("12.1", "13.4")
HAS_NVCC = True
SOURCE = CondaPackages(requests)
