"""The shipped cuda11 spec, whose nvcc is Debian's, and real CUDA extensions built with it."""

import pytest

from gpurig.target.container import container_target
from tests.support.damage import NVCC_DAMAGES, assert_checks_fail
from tests.support.projects import CUDA_EXTENSION, write_files
from tests.support.shipped_images import assert_recorded, assert_works

EXTENSION = r"""
import os, torch, torch.utils.cpp_extension as extensions
os.environ["TORCH_CUDA_ARCH_LIST"] = "7.5"
source = '''
__global__ void fill(float *values) { values[threadIdx.x] = 1; }
int64_t ones(torch::Tensor it) {
    if (it.is_cuda()) fill<<<1, it.numel()>>>(it.data_ptr<float>());
    return it.numel();
}'''
declared = "int64_t ones(torch::Tensor it);"
print(extensions.load_inline("ones", declared, source, functions=["ones"]).ones(torch.zeros(3)))
"""
K80_SPEC = """\
extends: cuda11
gpus: [none, k80]
tvm: none
pip: none
steps:
  - name: squares
    path: squares
    run: pip wheel --no-deps --wheel-dir "$WHEELS" .
tests:
  - python -c "import torch, squares; assert torch.ops.squares.square(torch.tensor([3.])) == 9"
  - cuobjdump --list-elf /opt/gpurig/lib/*/site-packages/squares*.so | grep sm_37
"""

pytestmark = pytest.mark.xdist_group("cuda11")


@pytest.fixture(scope="module")
def cuda11(building):
    """While Docker holds this image, one that extends it loads only its own small layers."""
    with building("cuda11", "--locked") as built:
        yield built


def test_spec_builds_and_verifies(cuda11, engine):
    assert_works(engine, cuda11)
    assert_checks_fail(engine, cuda11, *NVCC_DAMAGES)
    assert_recorded("cuda11", cuda11.ran.json)


def test_torch_extension_builds_with_the_images_own_tools(cuda11, building, engine, tmp_path):
    (tmp_path / "gpurig.yaml").write_text("extends: cuda11\npip: ninja")
    with building(tmp_path, "--no-verify") as built, container_target(engine, built.tag) as target:
        done = target.run(["python", "-c", EXTENSION], seconds=900)
    assert done.stdout.strip() == "3", done.stderr


def test_cuda_extension_is_compiled_for_the_k80(cuda11, building, tmp_path):
    write_files(tmp_path / "squares", CUDA_EXTENSION)
    (tmp_path / "gpurig.yaml").write_text(K80_SPEC)
    with building(tmp_path) as built:
        built.ran.succeeded()
