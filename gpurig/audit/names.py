"""What a library's name says about it."""

import posixpath
import re
from collections.abc import Sequence

from gpurig.audit.model import Binary
from gpurig.findings.messages import listed

# auditwheel and PyTorch put a hash into the names of the libraries that they bundle.
_HASH = re.compile(r"[-.][0-9a-f]{8}(?=\.so)")
_CUDA = re.compile(
    r"lib(cudart|cublas|cudnn|cufft|curand|cusolver|cusparseLt|cusparse|cutensor|cufile|cupti|"
    r"cudss|nccl|npp|nvblas|nvgraph|nvinfer|nvjpeg|nvJitLink|nvfatbin|nvperf|nvrtc|nvshmem|"
    r"nvToolsExt|nvvm)[\w-]*\.so"
)
_DRIVER = re.compile(r"lib(?:cuda|cudadebugger|nvcuvid|nvoptix|nvidia-(?!container)[\w-]+)\.so")
# What a wheel may expect of any Linux.
_SYSTEM = re.compile(
    r"ld-linux.*|lib(?:c|m|mvec|dl|rt|util|anl|nsl|resolv|pthread|z|gcc_s|atomic|stdc\+\+)\.so\.\d+"
)
# Tools and tests, and what programs load only on the cards, or with the CUDA, that it suits.
_OPTIONAL = re.compile(
    r"/lib(?:cusparseLt|nvshmem|torch_nvshmem|cufile|cupti|nvperf|bitsandbytes_cuda|"
    r"tvm_runtime_cuda)[^/]*$|/(?:nvshmem_[^/]+$|cupy_backends/|stubs/|compat/|nsight[^/]*/|"
    r"torch/(?:bin|test)/|cuda[^/]*/(?:extras|samples|compute-sanitizer)/)"
)


def without_hash(name: str) -> str:
    return _HASH.sub("", name)


def loaded_as(path: str, binary: Binary) -> str:
    return without_hash(binary.soname or posixpath.basename(path))


def cuda_family(name: str) -> str | None:
    """For one of NVIDIA's libraries: cublas for libcublasLt.so.10."""
    found = _CUDA.match(without_hash(name))
    return found[1] if found else None


def runtime_version(name: str) -> str | None:
    """10.2 for libcudart.so.10.2, and 12.0 for libcudart.so.12."""
    found = re.match(r"libcudart\.so\.([0-9]{1,2})(?:\.([0-9]))?\b", without_hash(name))
    return f"{found[1]}.{found[2] or 0}" if found else None


def is_driver(name: str) -> bool:
    """The host provides these when a container starts."""
    return bool(_DRIVER.match(name))


def is_system(name: str) -> bool:
    return bool(_SYSTEM.fullmatch(name))


def is_for_a_display(name: str) -> bool:
    """Every conda Python has a Tk that wants it."""
    return name == "libX11.so.6"


def is_optional(path: str) -> bool:
    return bool(_OPTIONAL.search(path))


def short_list(items: Sequence[str], most: int = 3) -> str:
    more = len(items) - most
    return listed([*items[:most], f"{more} more"] if more > 1 else items)


def short_path_list(paths: Sequence[str]) -> str:
    """The first in full, and the rest by name."""
    return short_list([paths[0], *map(posixpath.basename, paths[1:])])
