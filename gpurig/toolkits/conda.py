"""conda-forge's CUDA libraries, without nvcc or headers."""

from gpurig.toolkits.base import CondaPackages, Moves
from gpurig.versions import numbers, series

# Up to 11.8 the toolkit is one package. Later ones are many, tied together by the second name.
TOOLKIT, TOOLKIT_VERSION = "cudatoolkit", "cuda-version"
DRIVER_STUB = "cuda-driver-dev_linux-64"
LIBRARIES = (
    *("cuda-cudart", "cuda-nvrtc"),
    *("libcublas", "libcufft", "libcurand", "libcusolver", "libcusparse"),
)
_TARGET = "(?:targets/x86_64-linux/)?"
MOVES: Moves = (
    (r"info/licenses/NVIDIA_EULA", "EULA.txt"),
    (r"bin/\..*", ""),  # These are conda's own install scripts.
    (r"lib/(libdevice[^/]*)", r"nvvm/libdevice/\1"),
    (r"nvvm/lib64/([^/]+)", r"lib64/\1"),
    (rf"{_TARGET}lib/((?:stubs/)?[^/]+)", r"lib64/\1"),
    (rf"{_TARGET}((?:bin|include|nvvm)/.+)", r"\1"),
)


def requests(cuda: str) -> list[str]:
    if numbers(cuda) < (12,):
        return [f"{TOOLKIT} {cuda}.*"]
    # Before 12.2, NVVM and libdevice were parts of the nvcc package.
    nvvm = ["cuda-nvvm-impl", "cuda-nvvm-tools"] if numbers(cuda) >= (12, 2) else ["cuda-nvcc-impl"]
    return [f"{TOOLKIT_VERSION} {series(cuda)}.*", DRIVER_STUB, *nvvm, *LIBRARIES]


NAME = "conda"
CUDA = ("9.2", "13.4")
HAS_NVCC = False
SOURCE = CondaPackages(requests)
