"""The libraries that a spec adds to the toolkit load, and are the locked releases."""

import pytest

from gpurig.versions import numbers

pytestmark = pytest.mark.finding("cuda-library-missing")


@pytest.mark.needs("cudnn")
def test_cudnn_matches_the_lock(host, python, lock, layout):
    version = python("""
        import ctypes
        cudnn, result = ctypes.CDLL("libcudnn.so"), []
        for part in range(3):
            number = ctypes.c_int()
            cudnn.cudnnGetProperty(part, ctypes.byref(number))
            result.append(number.value)
    """)
    locked = lock.conda.package("cudnn").version
    assert tuple(version) == numbers(locked)[:3], f"cuDNN is {version}, not {locked}"
    assert host.file(f"{layout.cuda_home}/include/cudnn.h").is_file, "cudnn.h is missing"


@pytest.mark.needs("nccl")
def test_nccl_matches_the_lock(host, python, lock, layout):
    code = python("""
        import ctypes
        number = ctypes.c_int()
        ctypes.CDLL("libnccl.so").ncclGetVersion(ctypes.byref(number))
        result = number.value
    """)
    locked = lock.conda.package("nccl").version
    major, minor, patch = numbers(locked)[:3]
    expected = major * (10000 if (major, minor) >= (2, 9) else 1000) + minor * 100 + patch
    assert code == expected, f"NCCL is {code}, not {locked}"
    assert host.file(f"{layout.cuda_home}/include/nccl.h").is_file, "nccl.h is missing"
