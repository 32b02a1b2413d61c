"""Cases without a driver that emulation makes too slow for the `hosts` area."""

import json
import random

import pytest

from gpurig.store.store import file_sha256
from tests.support.container_toolkit import serve_container_toolkit
from tests.support.provisioning import SPEC
from tests.support.virtual_machines import LOOPBACK

pytestmark = pytest.mark.xdist_group("power_and_docker")


def test_power_cut_while_layers_are_unpacked_and_after_the_switch(tiny, machine):
    tiny.changes(machine)
    machine.run("sync")
    (tiny.project / "weights").write_bytes(random.Random(0).randbytes(150_000_000))
    tiny.edit(SPEC.replace("10.2", "10.1") + "files: weights\n")
    staged = "test -s /opt/.gpurig.provision/next/project/weights"
    assert machine.cut_power_when(staged, lambda: tiny.run(machine)).status == 3
    machine.power_on()
    assert machine.ssh("cat $CUDA_HOME/version.txt") == "CUDA Version 10.2.89\n"

    machine.cut_power_when("test -e /opt/gpurig/project/weights", lambda: tiny.run(machine))
    machine.power_on()
    tiny.changes(machine)
    [after] = tiny.run(machine, "--check").succeeded().json["hosts"]
    assert (after["changed"], after["drift"]) == (0, [])
    said = machine.ssh("echo $CUDA_VERSION; sha256sum </opt/gpurig/project/weights")
    assert said.split()[:2] == ["10.1.243", file_sha256(tiny.project / "weights")]


def test_containers_under_systemd(tiny, machine, server, tiny_mirrors):
    serve_container_toolkit(server, tiny_mirrors.gpg)
    address = server.url.replace("127.0.0.1", LOOPBACK)
    flags = ["--containers", "--", "-e", f"containers_repository={address}"]
    runtimes = "docker info --format '{{json .Runtimes}}'"
    assert tiny.changes(machine, *flags)
    assert "nvidia" in json.loads(machine.run(runtimes))
    assert tiny.changes(machine, *flags) == 0
    assert tiny.changes(machine, "--remove", "--remove-driver")
    assert "nvidia" not in json.loads(machine.run(f"systemctl restart docker; {runtimes}"))
