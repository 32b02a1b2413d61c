"""Every shipped spec that needs nothing from NVIDIA, built and verified for real."""

import pytest

from gpurig.spec.load import load_spec
from gpurig.spec.locate import shipped_specs
from gpurig.target.container import container_target
from gpurig.target.prober import prober_for
from gpurig.verify.gpu import framework_checks
from gpurig.verify.suite import run_suite
from tests.support.damage import Damage, damaging

CUDA = "usr/local/cuda"
TVM = "opt/gpurig/lib/python3.13/site-packages/tvm"
SPECS = {name: load_spec(path) for name, path in shipped_specs().items()}
BUILDABLE = [name for name, spec in SPECS.items() if spec.toolkit not in ("runfile", "deb")]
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
NVCC_DAMAGES = {
    "nvcc_is_the_locked_release": Damage("not found", delete=(f"{CUDA}/bin/nvcc",)),
    "nvcc_compiles_and_links_for_the_gpus": Damage("gcc", delete=("opt/gpurig/compiler",)),
}
TVM_DAMAGES = {
    "tvm_loads_its_cuda_runtime": Damage(
        "did not load", delete=(f"{TVM}/lib/libtvm_runtime_cuda.so",)
    )
}
LIBRARY_DAMAGES = {
    "cudnn_matches_the_lock": Damage("cudnn.h", delete=(f"{CUDA}/include/cudnn.h",)),
    "nccl_matches_the_lock": Damage("libnccl.so", delete=(f"{CUDA}/lib64/libnccl.so",)),
}


def assert_checks_fail(engine, built, damages):
    with damaging(engine, built.tag, built.image) as broken:
        for name, damage in damages.items():
            with broken(damage) as target:
                [check] = run_suite(target, only=f"test_{name}")
            assert (check.outcome, damage.said in check.detail) == ("failed", True), check


@pytest.mark.parametrize("name", BUILDABLE)
def test_spec_builds_and_verifies(building, engine, name):
    with building(name, "--locked") as built:
        assert built.ran.succeeded().json["passed"] > 25
        assert "check-skipped" not in [it["code"] for it in built.ran.json["findings"]]
        with container_target(engine, built.tag) as target:
            outcomes = framework_checks(prober_for(target), "cpu")
        assert not [it for it in outcomes.values() if "error" in it]
        if SPECS[name].has_nvcc:
            assert_checks_fail(engine, built, NVCC_DAMAGES)
        if name == "cuda13":
            assert_checks_fail(engine, built, TVM_DAMAGES)


def test_torch_extension_builds_with_the_images_own_tools(building, engine, tmp_path):
    (tmp_path / "gpurig.yaml").write_text("extends: cuda11\npip: ninja")
    with building(tmp_path, "--no-verify") as built, container_target(engine, built.tag) as target:
        done = target.run(["python", "-c", EXTENSION], seconds=900)
    assert done.stdout.strip() == "3", done.stderr


def test_cudnn_and_nccl(building, engine, tmp_path):
    (tmp_path / "gpurig.yaml").write_text("extends: cuda10.2\ncudnn: 7.6\nnccl: true")
    with building(tmp_path) as built:
        built.ran.succeeded()
        assert_checks_fail(engine, built, LIBRARY_DAMAGES)
