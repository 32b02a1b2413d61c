"""doctor on real targets. They have no GPU, unless the machine that runs the tests has one."""

import sys
from dataclasses import replace

import pytest

from gpurig.target.ssh import ssh_target
from tests.support.running import gpurig
from tests.support.sshd import ssh_server


@pytest.fixture
def host(tmp_path):
    with ssh_server(tmp_path) as server:
        yield server


def test_default_image(default_build):
    ran = gpurig("doctor", "--image", default_build.tag, "--json")
    found = ran.json["found"]
    assert (found["torch"], found["torch_cuda"], found["tvm"][:4]) == (
        "1.12.1+cu102",
        "10.2",
        "0.27",
    )
    assert "/torch/lib/libcudart" in found["libcudart"]
    assert (found["gpu_kernels"] == "ran") == ran.json["ok"]
    assert "gpu" in found or [error["code"] for error in ran.errors] == ["no-gpu"]


def test_host_gives_what_local_does(host):
    flags = ["--python", sys.executable, "--json"]
    remote = gpurig("doctor", "--host", host.address, "--key", host.key, *flags, env=host.env)
    local = gpurig("doctor", "--local", *flags)
    assert remote.errors == local.errors
    assert remote.json["found"]["python"] == local.json["found"]["python"]


def test_host_that_refuses(host):
    ran = gpurig("doctor", "--host", host.address, "--json", env=host.env)
    assert (ran.status, "Permission denied" in ran.errors[0]["problem"]) == (3, True)


def test_arguments_stay_text_over_ssh(host, monkeypatch):
    monkeypatch.setenv("PATH", host.env["PATH"])
    target, awkward = ssh_target(host.address, host.key), "$(id) 'a' \"b\"\n!c"
    assert target.run(["printf", "%s", awkward]).stdout == awkward
    assert target.run(["sleep", "60"], seconds=1).returncode == 124


def test_banner_and_what_ssh_says_are_not_the_commands_output(host, monkeypatch):
    monkeypatch.setenv("PATH", host.env["PATH"])
    plain = ssh_target(host.address, host.key)
    # With no known host, ssh warns that it has added the key.
    warning = ("-o", "StrictHostKeyChecking=no", "-o", "HostKeyAlias=new")
    target = replace(plain, arguments=(*warning, *plain.arguments))
    done = target.run(["sh", "-c", "echo out; echo error >&2"])
    assert (done.stdout, done.stderr) == ("out\n", "error\n")
    assert target.run(["true"]).stderr == ""
