"""Every benchmark workload, run for real in the default image."""

from tests.support.running import gpurig

EVERY_WORKLOAD = """\
repeats: 3
warmup: 1
workloads:
  - {name: conv, denormal: [false, true]}
  - {name: cnn, networks: [resnet18], size: 64}
  - char_rnn
  - {name: tvm_cnn, networks: squeezenet1_1, size: 64, opt_level: 0}
  - {name: tvm_cnn, networks: squeezenet1_1, size: 64, passes: [[FoldConstant, FuseTIR]]}
"""


def test_every_workload_on_the_cpu(default_build, tmp_path):
    (tmp_path / "bench.yaml").write_text(EVERY_WORKLOAD)
    flags = ["--image", default_build.tag, "--config", "bench.yaml", "--device", "cpu", "--json"]
    result = gpurig("bench", *flags, cwd=tmp_path).succeeded().json
    assert [it["status"] for it in result["results"]] == ["ok"] * 6
    conv, _, cnn, _, _, tvm = (it["details"] for it in result["results"])
    assert ("conv" in conv["profile"], cnn["parameters"]) == (True, 11_689_512)
    assert float(tvm["error_against_pytorch"]) < 1e-4
    assert len(result["lock_sha256"]) == 64

    (tmp_path / "bench.yaml").write_text(
        "workloads: {name: tvm_cnn, networks: resnet19, passes: Fold}"
    )
    assert len(gpurig("bench", *flags, cwd=tmp_path).errors) == 2
