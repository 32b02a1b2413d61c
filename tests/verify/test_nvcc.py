"""nvcc builds a program for the spec's cards. None of this needs a driver."""

import pytest

from gpurig.compat.cards import capability
from gpurig.compat.cuda import cuda_release
from gpurig.versions import series

pytestmark = [pytest.mark.needs("nvcc"), pytest.mark.finding("nvcc-failed")]

PROGRAM = r"""
#include <cublas_v2.h>
#include <functional>
#include <iostream>
#include <vector>

__global__ void squares(float *values) { values[threadIdx.x] = powf(threadIdx.x, 2.0f); }

int main(int count, char **) {
    int blas = 0;
    cublasGetProperty(MAJOR_VERSION, &blas);
    std::cout << "headers " << CUDART_VERSION << " cublas " << blas << std::endl;
    if (count == 1) return 0;

    std::vector<float> values(32);
    float *onDevice = nullptr;
    cudaMalloc(&onDevice, 32 * sizeof(float));
    squares<<<1, 32>>>(onDevice);
    cudaMemcpy(values.data(), onDevice, 32 * sizeof(float), cudaMemcpyDeviceToHost);
    std::cout << cudaGetErrorString(cudaGetLastError()) << " " << values[5] << std::endl;
}
"""


def architectures(lock):
    """Return the architectures to compile for.

    A card that is newer than the toolkit gets the toolkit's highest one. From sm_100 on, each is
    rounded down to its major version.
    """
    release = cuda_release(lock.cuda)
    cards = [min(capability(card), release.highest_sm) for card in lock.gpus] or [
        release.highest_sm
    ]
    return sorted({sm if sm < 100 else sm // 10 * 10 for sm in cards})


def test_nvcc_is_the_locked_release(host, lock):
    process = host.run("nvcc --version")
    assert f"release {series(lock.cuda)}," in process.stdout, process.stdout + process.stderr


def test_nvcc_compiles_and_links_for_the_gpus(stranger, lock):
    expected = architectures(lock)
    codes = " ".join(f"-gencode arch=compute_{sm},code=sm_{sm}" for sm in expected)
    built = stranger.run(
        f'cd "$(mktemp -d)" && printf %%s %s >main.cu && nvcc -std=c++14 {codes} main.cu -lcublas'
        " && ./a.out && cuobjdump --list-elf a.out",
        PROGRAM,
    )
    assert built.succeeded, (built.stdout + built.stderr)[-1200:]
    major, minor = map(int, series(lock.cuda).split("."))
    assert f"headers {1000 * major + 10 * minor} " in built.stdout, built.stdout
    lacking = [sm for sm in expected if f".sm_{sm}." not in built.stdout]
    assert not lacking, f"the program has no code for sm {lacking}"
