"""A tiny spec on virtual machines, which have systemd and can lose power. `driver` has the rest."""

import json
import random

import pytest

from gpurig.store.store import file_sha256
from tests.support.container_toolkit import serve_container_toolkit
from tests.support.provisioning import SPEC, with_tiny_archive
from tests.support.virtual_machines import LOOPBACK, PASSWORD, virtual_machine

pytestmark = pytest.mark.xdist_group("virtual_machines")

ODD = 'a  b $HOME "c" \\d'
SHOW = "printenv CUDA_VERSION ODD; command -v python; cat /opt/gpurig/project/run.sh ~/.inputrc"
SHOWN = ["10.2.89", ODD, "/opt/gpurig/bin/python", "echo hello", "set bell-style none"]


@pytest.fixture(scope="module")
def machine(tiny_mirrors, tmp_path_factory):
    """One machine serves every test, since a boot can take minutes."""
    with virtual_machine(tmp_path_factory.mktemp("machine")) as booted:
        booted.run(with_tiny_archive(tiny_mirrors).replace("127.0.0.1", LOOPBACK))
        yield booted


def test_check_changes_nothing_on_a_bare_host(tiny, machine):
    before = machine.listing()
    assert tiny.changes(machine, "--check", "--gpu", "k80", "--reboot", driver=True)
    assert {it for it in machine.listing() ^ before if "/var/lib/systemd" not in it} == set()


def test_sudo_password_behind_a_jump_host(tiny, machine, tmp_path):
    key = f"HostName 127.0.0.1\nIdentityFile {machine.key}\n"
    with (machine.folder / "ssh_config").open("a") as config:
        config.write(f"Host gate\nUser admin\nPort {machine.port}\n{key}")
        # Port 22 of that address is the guest's, which only the jump host reaches.
        config.write(f"Host box\nUser careful\nProxyJump gate\nHostKeyAlias box\n{key}")
    with (machine.folder / "known_hosts").open("a") as known:
        known.write(f"box {machine.host_key}\n")
    box = {"target": ["--host", "box"]}
    assert tiny.run(machine, **box).errors[0]["code"] == "no-sudo"
    (tmp_path / "password").write_text(PASSWORD)
    flags = ["--", "--become-password-file", tmp_path / "password"]
    assert tiny.changes(machine, *flags, **box)
    assert tiny.changes(machine, *flags, **box) == 0
    assert machine.run("small; stat -c %U ~/.inputrc", user="careful") == "small 1.0\ncareful\n"


def test_the_specs_user_has_it_all_however_a_job_starts(tiny, machine):
    (tiny.project / "run.sh").write_text("echo hello\n")
    tiny.edit(f"{SPEC}user: alice\nfiles: run.sh\nenv: {{ODD: '{ODD}'}}\n")
    assert tiny.changes(machine)
    machine.run(f"cat >~/show <<'END'\n{SHOW}\nEND", user="alice")
    job = "* * * * * sh show >new; mv new seen"
    machine.run(f"(crontab -l; echo '{job}') | crontab -", user="alice")
    unit = "systemd-run --quiet --wait --pipe --uid alice -p EnvironmentFile=/etc/default/gpurig"
    seen = {
        "login shell": machine.run("su --login alice -c 'sh show'"),
        "ssh": machine.ssh("sh show", user="alice"),
        "systemd": machine.run(f"{unit} sh /home/alice/show </dev/null"),
        "cron": machine.run("timeout 200 sh -c 'until cat seen; do sleep 1; done'", user="alice"),
    }
    assert {how: it.splitlines() for how, it in seen.items()} == dict.fromkeys(seen, SHOWN)
    assert tiny.changes(machine) == 0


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
