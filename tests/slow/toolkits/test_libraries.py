"""cuDNN and NCCL beside the default toolkit."""

import pytest

from tests.support.damage import CUDA, Damage, assert_checks_fail

LIBRARY_DAMAGES = {
    "cudnn_matches_the_lock": Damage("cudnn.h", delete=(f"{CUDA}/include/cudnn.h",)),
    "nccl_matches_the_lock": Damage("libnccl.so", delete=(f"{CUDA}/lib64/libnccl.so",)),
}


@pytest.mark.xdist_group("cuda10")
def test_cudnn_and_nccl(building, engine, tmp_path):
    (tmp_path / "gpurig.yaml").write_text("extends: cuda10.2\ncudnn: 7.6\nnccl: true")
    with building(tmp_path) as built:
        built.ran.succeeded()
        assert_checks_fail(engine, built, LIBRARY_DAMAGES)
