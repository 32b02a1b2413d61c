"""doctor and a whole run of verify agree on what is wrong with the real default image."""

from gpurig.layers.environment import STUBS
from tests.support.running import gpurig


def test_faults_in_an_image(engine, default_build, new_tag):
    damage = (
        f"ln -s {STUBS}/libcuda.so /usr/local/cuda/lib64/libcuda.so.1 && echo 'raise ImportError("
        '"libtorch_cpu.so: cannot enable executable stack")\' '
        "> /opt/gpurig/lib/python3.10/site-packages/torch/__init__.py"
    )
    with engine.container(default_build.tag, ["sh", "-c", damage]) as container:
        container.start()
        assert container.wait()["StatusCode"] == 0
        container.commit(*(tag := new_tag()).split(":"))
    codes = [error["code"] for error in gpurig("doctor", "--image", tag, "--json").errors]
    assert (codes[0], codes[-1]) == ("stub-library-loaded", "exec-stack")
    ending = gpurig("verify", "--image", tag).stderr.partition("\nDiagnosis:\n")[2]
    assert "patchelf --clear-execstack" in ending


def test_verify_says_why_a_required_gpu_is_absent(default_build):
    ran = gpurig("verify", "--image", default_build.tag, "--require-gpu", "--json")
    doctor = gpurig("doctor", "--image", default_build.tag, "--json")
    assert ran.errors[:1] == doctor.errors[:1]
