import pytest

from gpurig.doctor.live import survey
from tests.support.gpu_machine import A100, K80, KERNEL, RTX_5090, GpuMachine

NO_KERNEL = "CUDA error: no kernel image is available for execution on the device"


@pytest.fixture
def machine(tmp_path, double):
    return GpuMachine(tmp_path / "a machine", double / "libcuda.so.1")


@pytest.fixture
def broken(machine):
    machine.fails()
    return machine


@pytest.fixture
def unloaded(broken):
    broken.remove("sys/module", "dev")
    broken.card(K80, "")
    return broken


def assert_first(machine, code, said=""):
    first = machine.diagnose().findings[0]
    assert (first.code, first.severity) == (code, "error"), first
    assert said in first.problem + first.remedy


def test_healthy_machine(machine):
    machine.torch("1.12.1+cu102", "10.2")
    diagnosis = machine.diagnose()
    assert diagnosis.findings == []
    expected = {"gpu": "k80", "driver": "470.256.02", "gpu_kernels": "ran"}
    assert expected.items() <= diagnosis.found.items()
    assert diagnosis.found["libcuda"] == f"{machine.root}/lib64/libcuda.so.470.256.02"


def test_no_gpu(unloaded):
    unloaded.remove("sys")
    assert_first(unloaded, "no-gpu")


@pytest.mark.parametrize(
    ("holder", "code"), [("nouveau", "nouveau-loaded"), ("vfio-pci", "gpu-passed-through")]
)
def test_card_held_by_another_module(unloaded, holder, code):
    unloaded.card(K80, holder)
    assert_first(unloaded, code)


def test_driver_that_dropped_the_card(unloaded):
    unloaded.library("lib64/libcuda.so.535.54.03")
    assert_first(unloaded, "driver-too-new", "nvidia-tesla-470-kernel-dkms")


def test_driver_before_the_card(broken):
    broken.card(RTX_5090, "")
    broken.write("etc/os-release", 'ID="ubuntu"\n')
    assert_first(broken, "driver-too-old", "nvidia-headless-580-server-open")


@pytest.mark.parametrize(
    ("release", "advice"),
    [
        ('ID=linuxmint\nID_LIKE="ubuntu debian"\nVERSION_ID="22"', "nvidia-headless-470-server"),
        ("ID=ubuntu\nID_LIKE=debian\nVERSION_ID=22.04", "nvidia-headless-470-server"),
        ("ID=devuan\nID_LIKE=debian", "nvidia-tesla-470-kernel-dkms"),
        ('ID="rocky"\nID_LIKE="rhel centos fedora"', "NVIDIA's repository for rhel"),
        ("ID=arch", "Install arch's own package of driver 470, and"),
    ],
)
def test_derived_distribution_gets_its_parents_packages(unloaded, release, advice):
    unloaded.remove("lib", "lib64")
    unloaded.write("etc/os-release", f"{release}\n")
    assert_first(unloaded, "driver-not-loaded", advice)


def test_no_driver_installed(unloaded):
    unloaded.remove("lib", "lib64")
    assert_first(
        unloaded, "driver-not-loaded", "apt-get install linux-headers-$(uname -r) nvidia-t"
    )


def test_module_not_loaded(unloaded):
    assert_first(unloaded, "driver-not-loaded", "nvidia-modprobe")
    unloaded.write("sys/firmware/efi/efivars/SecureBoot-8be4df61", "\x06\0\0\0\x01")
    assert_first(unloaded, "secure-boot", "mokutil")


def test_kernel_update(unloaded):
    unloaded.remove(f"lib/modules/{KERNEL}/updates")
    unloaded.write("usr/src/nvidia-470.256.02/dkms.conf")
    assert_first(unloaded, "driver-not-loaded", "dkms autoinstall")
    unloaded.remove(f"lib/modules/{KERNEL}/build")
    assert_first(unloaded, "kernel-headers-missing", KERNEL)


def test_open_module_on_an_old_card(broken):
    broken.card("0x1db1", "")
    broken.driver("570.86.15")
    broken.write("proc/driver/nvidia/version", "NVIDIA UNIX Open Kernel Module for x86_64")
    assert_first(broken, "wrong-kernel-module", "v100")


def test_upgrade_without_a_reboot(broken):
    broken.library("lib64/libcuda.so.470.239.06")
    assert_first(broken, "driver-library-mismatch", "470.239.06")


def test_stub(broken):
    broken.library("cuda/lib64/stubs/libcuda.so")
    assert_first(broken, "stub-library-loaded", "stubs/libcuda.so")


def test_container_without_the_gpu(broken):
    broken.write(".dockerenv")
    broken.remove("dev")
    assert_first(broken, "container-without-gpu", "--gpus all")
    broken.why_no_gpu = 'could not select device driver "" with capabilities: [[gpu]]'
    assert_first(broken, "container-runtime-missing", "nvidia-ctk")


@pytest.mark.parametrize("value", ["", "-1", "1"])
def test_hidden_gpu(broken, value):
    broken.env["CUDA_VISIBLE_DEVICES"] = value
    assert_first(broken, "gpu-hidden", repr(value))


@pytest.mark.parametrize(
    ("status", "code", "said"),
    [(802, "fabric-manager", ""), (-2, "gpu-fault", "within 1 s"), (-3, "gpu-fault", "status -6")],
    ids=["error", "hang", "crash"],
)
def test_driver_call_that_fails(machine, monkeypatch, status, code, said):
    monkeypatch.setitem(survey.SECONDS, "driver", 1 if status == -2 else 60)
    machine.fails(status)
    assert_first(machine, code, said)


def test_torch_without_code_for_the_card(machine):
    machine.card(A100, "nvidia")
    machine.torch("1.12.1+cu102", "10.2", error=NO_KERNEL)
    assert_first(machine, "gpu-too-new", "torch==1.12.1+cu113")


def test_own_build_of_torch_is_judged_by_its_code(machine):
    machine.torch("2.2.0", "11.8", code="sm_70 sm_80", error=NO_KERNEL)
    assert_first(machine, "gpu-too-old", "sm_70 sm_80")
    machine.torch("2.2.0a0+git1234", "11.4", code="sm_37")
    assert machine.diagnose().findings == []


def test_torch_too_new_for_the_driver(machine):
    machine.card(A100, "nvidia")
    machine.torch(
        "2.4.1+cu121", "12.1", "sm_80", error="The NVIDIA driver on your system is too old"
    )
    assert_first(machine, "driver-too-old", "torch==2.4.1+cu118")


def test_cpu_torch(machine):
    machine.torch("2.4.1+cpu", None)
    assert_first(machine, "torch-cpu-only", "torch==2.0.1")


@pytest.mark.parametrize(
    ("source", "code"),
    [
        ("raise ImportError('libtorch_cpu.so: cannot enable executable stack')", "exec-stack"),
        ("raise ImportError('something new')", "framework-failed"),
        ("import os; os.abort()", "framework-failed"),
    ],
)
def test_torch_that_does_not_import(machine, source, code):
    machine.write("python/torch.py", source)
    assert_first(machine, code)


def test_tvm_without_cuda(machine):
    source = "__version__ = '0.19'\nclass runtime:\n    enabled = lambda name: False\n"
    machine.write("python/tvm/__init__.py", source)
    machine.write("python/tvm/relay.py")
    assert [(it.code, it.severity) for it in machine.diagnose().findings] == [
        ("tvm-without-cuda", "warning")
    ]


TENSORFLOW = """
__version__, sysconfig = "1.15.5", None
class test:
    is_built_with_cuda = lambda: {}
"""


@pytest.mark.parametrize(
    ("with_cuda", "code", "said"),
    [
        (True, "cuda-library-missing", "libcublas.so.10.0"),
        (False, "framework-cpu-only", "tensorflow=="),
    ],
)
def test_tensorflow_that_would_run_on_the_cpu(machine, with_cuda, code, said):
    machine.write("python/tensorflow.py", TENSORFLOW.format(with_cuda))
    machine.write("python/numpy.py", "__version__ = '1.18.5'\nzeros = str")
    assert_first(machine, code, said)
    machine.torch("1.12.1+cu102", "10.2")
    assert (code, "warning") in [(it.code, it.severity) for it in machine.diagnose().findings]


def test_what_only_warns(machine):
    machine.command("nvidia-smi", "echo 'Tesla K80, 470.256.02, 11400, 11441'")
    machine.command("dockerd", "")
    machine.command("nvcc", "echo 'Cuda compilation tools, release 10.2, V10.2.89'")
    machine.command("gcc", "echo 12.2.0")
    machine.torch("2.0.1+cu117", "11.7")
    assert [(it.code, it.severity) for it in machine.diagnose().findings] == [
        (code, "warning")
        for code in (
            *("container-runtime-missing", "out-of-memory"),
            *("gcc-too-new", "toolkit-torch-mismatch"),
        )
    ]


def test_machine_without_python(machine):
    machine.remove("bin/python")
    machine.command("nvidia-smi", "echo 'Tesla K80, 470.256.02, 0, 11441'")
    assert [finding.code for finding in machine.diagnose().findings] == ["not-examined"]
