"""The default image's archive under Podman and Apptainer, both from conda-forge."""

import json
import os
import shutil
import subprocess

import pytest

from tests.support.nvidia_binaries import real_driver
from tests.support.running import gpurig
from tests.support.tools import installed

pytestmark = [
    pytest.mark.skipif(os.geteuid() != 0, reason="without root, both need setting up"),
    pytest.mark.xdist_group("runtimes"),
]
WORK = """
import ctypes, os, torch, tvm
ctypes.CDLL("libnvrtc.so.10.2")
print(torch.version.cuda, int(torch.ones(3).sum()), os.environ["CUDA_HOME"])
"""
RESULT = "10.2 3 /usr/local/cuda\n"


@pytest.fixture(scope="module")
def built(engine, new_tag, tmp_path_factory):
    archive = tmp_path_factory.mktemp("archive") / "image.tar"
    flags = ["--locked", "--no-verify", "--json", "--tag", new_tag(), "--output", archive]
    yield gpurig("build-image", "--spec", "cuda10.2", *flags).succeeded().json
    archive.unlink()


def runner(name, version, *first, **settings):
    programs = installed(name, f"{name} =={version}") / "bin"

    def run(*arguments, **more):
        env = os.environ | settings | more
        env["PATH"] = f"{programs}:{env['PATH']}"
        command = [programs / name, *first, *arguments]
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def test_podman(built, tmp_path, tmp_path_factory):
    policy = tmp_path / "policy.json"
    policy.write_text(json.dumps({"default": [{"type": "insecureAcceptAnything"}]}))
    own = [f"--root={tmp_path}/root", f"--runroot={tmp_path_factory.mktemp('run')}"]
    own += [f"--tmpdir={tmp_path}/tmp", "--cgroup-manager=cgroupfs", "--events-backend=none"]
    podman = runner("podman", "5.8.2", *own, TMPDIR=str(tmp_path))
    try:
        podman("load", "--signature-policy", policy, "--input", built["archive"])
        image = podman("image", "inspect", "--format", "{{.Id}}", built["image"]).strip()
        assert f"sha256:{image}" == built["id"]
        run = ["run", "--rm", "--pull=never", "--network=none", built["image"]]
        assert podman(*run, "python", "-c", WORK) == RESULT
    finally:
        podman("image", "rm", "--all", "--force")


def test_apptainer(built, tmp_path):
    folders = {f"APPTAINER_{name}": str(tmp_path) for name in ("TMPDIR", "CACHEDIR", "CONFIGDIR")}
    apptainer, sif = runner("apptainer", "1.4.5", **folders), tmp_path / "env.sif"
    # Left uncompressed only to save minutes.
    quickly = ["--mksquashfs-args", "-noD -noF"]
    apptainer("build", *quickly, sif, f"docker-archive:{built['archive']}")
    run = ["exec", "--no-privs"]  # A cluster's user has none.
    assert apptainer(*run, "--nv", sif, "python", "-c", WORK) == RESULT

    # Where --nv puts a host's driver, which must win over the toolkit's stub.
    driver = f"{real_driver(470)}/libcuda.so.1:/.singularity.d/libs/libcuda.so.1"
    version = (
        "from ctypes import *; v = c_int(); CDLL('libcuda.so.1').cuDriverGetVersion(byref(v));"
        "print(v.value)"
    )
    assert apptainer(*run, "--bind", driver, sif, "python", "-c", version) == "11040\n"


def test_a_cluster_without_docker_runs_the_sif_beside_the_spec(tiny_project, tiny_env, new_tag):
    programs = installed("apptainer", "apptainer ==1.4.5") / "bin"
    env = tiny_env | {
        "PATH": f"{programs}:{os.environ['PATH']}",
        "APPTAINER_CONFIGDIR": str(tiny_project.parent),
    }
    flags = ["build-image", "--no-verify", "--tag", new_tag(), "--output", "env.sif"]
    gpurig(*flags, cwd=tiny_project, env=env).succeeded()
    (tools := tiny_project.parent / "tools").mkdir()
    for program in ("sh", "ldconfig", "mount", "umount"):
        (tools / program).symlink_to(shutil.which(program, path="/usr/bin:/usr/sbin"))
    words = [
        "run",
        "--env",
        "A=$(b) c",
        "sh",
        "-c",
        'small; pwd; cat; echo "$A $1"; exit 7',
        "sh",
        "$d",
    ]
    ran = gpurig(
        *words, input="in ", cwd=tiny_project / "dots", env=env | {"PATH": f"{programs}:{tools}"}
    )
    assert (ran.status, ran.stdout) == (7, "small 1.0\n/workspace/dots\nin $(b) c $d\n"), ran.stderr
    assert "stale-lock" not in ran.stderr
