"""What each solver is asked for, given a spec."""

from gpurig.compat.cuda import cuda_release
from gpurig.compat.releases import needs_numpy_1
from gpurig.lock.model import DEBIAN_TOOLKIT, DRIVER_STUB, TOOLKIT, TOOLKIT_VERSION
from gpurig.spec.model import NEWEST, NONE, Spec
from gpurig.versions import BuildVersion, numbers, series, tagged

# What the OS layer holds beside Debian's essential set. mawk and usr-is-merged settle choices
# that apt would otherwise make in favour of bigger packages.
DEBIAN_BASE = ("apt", "ca-certificates", "libgomp1", "mawk", "netbase", "usr-is-merged")
# Debian's toolkit without its graphical tools. Their dependencies are not followed.
DEBIAN_TOOLKIT_PARTS = (
    *(DEBIAN_TOOLKIT, "nvidia-cuda-dev", "libnvidia-ml-dev"),
    *("libcu++-dev", "libcub-dev", "libthrust-dev"),
    *("libcudart11.0", "libnvrtc11.2", "libnvrtc-builtins11.8", "libnvvm4", "libnvtoolsext1"),
    *("libcublas11", "libcublaslt11", "libcufft10", "libcufftw10", "libcurand10"),
    *("libcusolver11", "libcusolvermg11", "libcusparse11", "libnvjpeg11"),
    *(f"libnpp{part}11" for part in ("c", "ial", "icc", "idei", "if", "ig", "im", "ist", "isu")),
    *("libnppitc11", "libnpps11"),
)
# The runfile of 10.0 is Perl, later ones load libxml2, and each looks for a gcc.
RUNFILE_TOOLS = ("gcc", "libxml2", "perl")
_LIBRARIES = (
    *("cuda-cudart", "cuda-nvrtc"),
    *("libcublas", "libcufft", "libcurand", "libcusolver", "libcusparse"),
)


def conda_requests(spec: Spec) -> tuple[str, ...]:
    additions = [
        name if version == NEWEST else f"{name} {version}.*"
        for name, version in (("cudnn", spec.cudnn), ("nccl", spec.nccl))
        if version
    ]
    return (*_toolkit_requests(spec), f"python {spec.python}.*", *additions, *spec.conda)


def _toolkit_requests(spec: Spec) -> list[str]:
    cuda = spec.cuda if spec.toolkit_is_condas else series(spec.cuda)
    if numbers(cuda) < (12,):
        return [f"{TOOLKIT} {cuda}.*"]
    # NVVM and libdevice were parts of nvcc at first.
    nvvm = ["cuda-nvvm-impl", "cuda-nvvm-tools"] if numbers(cuda) >= (12, 2) else ["cuda-nvcc-impl"]
    requests = [f"{TOOLKIT_VERSION} {series(cuda)}.*", DRIVER_STUB, *nvvm, *_LIBRARIES]
    if spec.has_nvcc:
        requests += ["cuda-nvcc-impl", "cuda-cuobjdump", "cuda-profiler-api", "cuda-nvml-dev"]
        requests += [f"{library}-dev" for library in _LIBRARIES]
    return list(dict.fromkeys(requests))


def compiler_requests(spec: Spec) -> tuple[str, ...]:
    """The last gcc that nvcc accepts, with C headers of its own time."""
    known = cuda_release(spec.cuda)
    if known is None:
        return ()
    glibc = "2.17" if numbers(spec.cuda) < (12,) else "2.28"
    headers = f"sysroot_linux-64 {glibc}.*"
    if numbers(spec.python) < (3, 8) and glibc == "2.17":
        # This Python.h includes crypt.h, which later builds of the headers leave out.
        headers = "sysroot_linux-64[version='2.17.*',build_number='<=13']"
    return (f"gxx_impl_linux-64 {known.last_gcc}.*", headers)


def pypi_requests(spec: Spec) -> tuple[str, ...]:
    requests = ["pip", "setuptools", "wheel", *spec.pip]
    if spec.tvm_release:
        requests.append(f"apache-tvm{_match(spec.tvm_release, allow_post=True)}")
    if spec.torch:
        requests += _torch_requests(spec, BuildVersion.of(spec.torch).release)
    return tuple(sorted(set(requests)))


def _torch_requests(spec: Spec, torch: str) -> list[str]:
    known, pair, torchvision = (
        spec.stack.torch_release,
        spec.stack.torchvision_release,
        spec.torchvision,
    )
    cuda = BuildVersion.of(str(spec.torch)).cuda

    def build(release: str) -> str:
        return f"=={tagged(release, cuda)}" if cuda else _match(release)

    requests = [f"torch{build(known.version if known else torch)}"]
    if torchvision != NONE:
        paired = pair.version if pair else torchvision
        requests.append(f"torchvision{build(paired) if paired else ''}")
    if needs_numpy_1(torch):
        # Old torch declares neither limit. It was built for NumPy 1's binary interface, and its
        # cpp_extension imports a part of pkg_resources that setuptools 70 dropped.
        requests += ["numpy<2", "setuptools<70"]
    if numbers(torch) < (1, 4) and torchvision != NONE:
        requests.append("pillow<7")  # Its torchvision imports PILLOW_VERSION.
    return requests


def _match(version: str, allow_post: bool = False) -> str:
    exact = version.count(".") == 2 and not allow_post
    return f"=={version}" if exact else f"=={version}.*"
