"""The toolkit is complete and loads. None of this needs a driver."""

import pytest

from gpurig.layers.environment import CUDA_HOME, CUDA_LIBRARIES, STUBS
from gpurig.versions import series

LIBRARIES = ("cudart", "cublas", "cufft", "curand", "cusolver", "cusparse", "nvrtc", "nvvm")

pytestmark = pytest.mark.finding("cuda-library-missing")


def test_cuda_libraries_load(python):
    failures = python(
        """
        import ctypes
        result = []
        for name in libraries:
            try:
                ctypes.CDLL("lib%s.so" % name)
            except OSError as error:
                result.append(str(error))
        """,
        libraries=LIBRARIES,
    )
    assert not failures, "; ".join(failures)


@pytest.mark.needs("default-prefix", "debian-base")
def test_loader_cache_lists_the_libraries(host):
    """The cache lets the libraries load even where a job script has replaced LD_LIBRARY_PATH."""
    cache = host.check_output("/sbin/ldconfig -p")
    absent = [name for name in LIBRARIES if f"=> {CUDA_LIBRARIES}/lib{name}.so." not in cache]
    assert not absent, f"ldconfig does not list {absent}"


def test_toolkit_matches_the_lock(host, python, lock, layout):
    stated = host.file(f"{layout.cuda_home}/version.txt").content_string.strip()
    assert stated == f"CUDA Version {lock.cuda}", f"version.txt says {stated!r}, not {lock.cuda}"
    nvrtc = python("""
        import ctypes
        major, minor = ctypes.c_int(), ctypes.c_int()
        ctypes.CDLL("libnvrtc.so").nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
        result = "%d.%d" % (major.value, minor.value)
    """)
    assert nvrtc == series(lock.cuda), f"NVRTC is {nvrtc}, not {series(lock.cuda)}"


def test_toolkit_has_its_build_files(host, layout):
    needed = [f"{STUBS}/libcuda.so", f"{CUDA_HOME}/nvvm/libdevice/libdevice.10.bc"]
    absent = [path for path in map(layout.moved, needed) if not host.file(path).is_file]
    assert not absent, f"missing: {absent}"
