"""toolkit: runfile and toolkit: deb, against stand-ins for NVIDIA's installers."""

import shutil

import pytest

from gpurig.layers.build import build_layers
from gpurig.layers.cache import cached_layer
from gpurig.layers.plan import os_plan, plan_layers
from gpurig.lock.file import read_lock
from gpurig.lock.installer import pin_installer
from gpurig.progress import Progress
from gpurig.sandbox.machine import Machine
from gpurig.spec.model import Spec
from gpurig.store.store import Store, file_sha256
from gpurig.target.container import container_target
from gpurig.toolkits import INSTALLERS
from tests.support.nvidia_installers import publish
from tests.support.running import gpurig, needs_root

BUILD = ("build-image", "--no-verify", "--json")


@pytest.fixture(scope="module")
def nvidia(tiny_mirrors):
    return tiny_mirrors.folder / "nvidia"


@pytest.fixture(scope="module")
def parent(locked_tiny_project, tiny_env, tmp_path_factory):
    """Locked for the runfile, which downloads nothing from NVIDIA."""
    path = tmp_path_factory.mktemp("devel") / "devel.yaml"
    path.write_text(f"extends: {locked_tiny_project}\ntoolkit: runfile\ncudnn: true\n")
    gpurig("lock", "--spec", path, env=tiny_env).succeeded()
    return path


@pytest.fixture
def spec(parent, tmp_path):
    def write(*lines):
        (tmp_path / "gpurig.yaml").write_text("\n".join([f"extends: {parent}", *lines]))
        return tmp_path

    return write


@pytest.fixture
def cuda_layer(parent, nvidia, tiny_env, monkeypatch):
    for name, value in tiny_env.items():
        monkeypatch.setenv(name, value)

    def build(kind, version, sandbox=None):
        _, sha256 = publish(nvidia, kind, version)
        asked = Spec(cuda=version, python="3.10", toolkit=kind, installer_sha256=sha256)
        lock = read_lock(parent.with_suffix(".lock"))
        lock = lock.model_copy(update={"installer": pin_installer(asked, None, None)})
        plans, machine = [plan_layers(lock)[0], os_plan(lock)], Machine(sandbox, Progress())
        return build_layers(plans, lock, Store(Progress()), lambda: machine.sandbox)[0]

    return build


@pytest.mark.parametrize("version", [it.version for it in INSTALLERS["runfile"].published()])
@pytest.mark.parametrize("kind", INSTALLERS)
def test_every_release_gets_the_usual_shape(cuda_layer, kind, version):
    with cuda_layer(kind, version).entries() as entries:
        paths = {entry.path for entry in entries if entry.kind != "dir"}
    blas = "10.0" if version == "10.0.130" else "10"
    expected = {
        *("EULA.txt", "version.txt", "bin/nvcc", "nvvm/libdevice/libdevice.10.bc"),
        *("include/cublas_v2.h", "include/cuda_runtime.h", "lib64/stubs/libcuda.so"),
        *(f"lib64/libcublas.so{ending}" for ending in ("", f".{blas}", f".{version}")),
        *(f"lib64/libcudart.so{ending}" for ending in ("", f".{version[:4]}", f".{version}")),
        *(f"targets/x86_64-linux/{name}" for name in ("include", "lib", "nvvm")),
    }
    assert paths == {f"usr/local/cuda/{path}" for path in expected}


@needs_root
@pytest.mark.parametrize("kind", INSTALLERS)
def test_both_sandboxes_give_one_layer(cuda_layer, kind, monkeypatch):
    in_docker = cuda_layer(kind, "10.2.89").digest
    monkeypatch.setattr("gpurig.layers.build.cached_layer", _only_the_os)
    assert cuda_layer(kind, "10.2.89", "chroot").digest == in_docker


def _only_the_os(name, key):
    return cached_layer(name, key) if name == "os" else None


def test_published_hash_is_enforced(parent, spec, nvidia, tiny_env, new_tag):
    publish(nvidia, "runfile", "10.2.89")
    published = INSTALLERS["runfile"].find("10.2").sha256
    assert read_lock(parent.with_suffix(".lock")).installer.sha256 == published
    ran = gpurig(*BUILD, "--tag", new_tag(), cwd=spec(), env=tiny_env)
    assert (ran.status, f"not {published}" in ran.errors[0]["problem"]) == (3, True)


def test_local_file(spec, nvidia, tiny_env, engine, new_tag, tmp_path):
    served, sha256 = publish(nvidia, "runfile", "10.1.168")
    shutil.move(served, tmp_path / "my installer.run")
    lines = ["cuda: 10.1.168", "installer: my installer.run"]
    refused = gpurig("lock", "--json", cwd=spec(*lines), env=tiny_env)
    assert (refused.status, refused.errors[0]["code"]) == (2, "bad-installer")

    project, tag = spec(*lines, f"installer_sha256: {sha256}"), new_tag()
    ran = gpurig(*BUILD, "--tag", tag, cwd=project, env=tiny_env).succeeded()
    assert "accepts NVIDIA's licence" in ran.stderr
    assert "nvidia-licence" in [finding["code"] for finding in ran.json["findings"]]
    with container_target(engine, tag) as target:
        script = "nvcc --version; gcc; echo $CUDA_VERSION; ldconfig -p; dpkg -s libxml2 2>&1"
        said = target.run(["sh", "-c", script]).stdout
    for part in ("V10.1.168\n8.5.0\n10.1.168\n", "lib64/libcublas.so.10", "lib64/libcudnn.so.7"):
        assert part in said
    assert "'libxml2' is not installed" in said


def test_first_download_records_a_hash(spec, nvidia, tiny_env, new_tag):
    project, build = spec("cuda: 10.1", "toolkit: deb"), (*BUILD, "--tag", new_tag())
    options = {"cwd": project, "env": tiny_env}
    gpurig("lock", **options).succeeded()
    assert "no hash" in gpurig(*build, "--locked", **options).errors[0]["problem"]

    served, _ = publish(nvidia, "deb", "10.1.243")
    served.write_text("<html>Please log in</html>")
    assert "not a .deb" in gpurig(*build, **options).errors[0]["problem"]
    assert read_lock(project / "gpurig.lock").installer.sha256 is None

    _, sha256 = publish(nvidia, "deb", "10.1.243")
    first = gpurig(*build, **options).succeeded()
    assert read_lock(project / "gpurig.lock").installer.sha256 == sha256
    assert gpurig(*build, "--offline", **options).succeeded().json["id"] == first.json["id"]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("echo 'no space left' >/var/log/cuda-installer.log; exit 1", "no space left"),
        ("exit 0", "did not install bin/nvcc"),
        (None, "installed CUDA 10.1.105, not 10.2.89"),
    ],
    ids=["fails", "installs-nothing", "another-release"],
)
def test_installer_that_lets_us_down(spec, nvidia, tiny_env, new_tag, content, said):
    path, _ = publish(nvidia, "runfile", "10.1.105")
    if content:
        path.write_text(content)
    project = spec(f"installer: {path}", f"installer_sha256: {file_sha256(path)}")
    ran = gpurig(*BUILD, "--tag", new_tag(), cwd=project, env=tiny_env)
    assert (ran.status, ran.errors[0]["code"]) == (3, "installer-failed")
    assert said in ran.errors[0]["problem"]
