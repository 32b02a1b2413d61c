"""A tiny spec, over real SSH. tests/slow has the real one, the driver and the rarer paths."""

import pytest

from tests.support.hosts import bare_host, host_image
from tests.support.provisioning import SITE, SPEC, with_tiny_archive
from tests.support.running import gpurig


@pytest.fixture(scope="module")
def image(engine, tiny_mirrors):
    with host_image(engine, with_tiny_archive(tiny_mirrors)) as made:
        yield made


def test_life_of_a_host(engine, image, tiny, tmp_path):
    with bare_host(engine, tmp_path, image) as host:
        host.run("echo mine >~/.inputrc", user="admin")
        bare = host.snapshot()
        assert tiny.changes(host, "--check")
        assert host.snapshot() == bare

        assert tiny.changes(host)
        said = host.ssh("echo $CUDA_VERSION; command -v python; small; cat .inputrc*")
        assert said.splitlines() == [
            *("10.2.89", "/opt/gpurig/bin/python", "small 1.0", "set bell-style none", "mine")
        ]
        assert "libcudart.so.10.2" in host.run("ldconfig -p")
        assert tiny.changes(host) == 0

        # With its size and its time kept, as a fault of the disk would leave it.
        leaf = f"{SITE}/leaf/__init__.py"
        host.run(f"sed -i s/1.0/6.6/ {leaf}; touch -r /opt/gpurig/bin/python {leaf}")
        host.run("echo precious >/opt/gpurig/notes")
        [damage, *_] = (
            finding["problem"]
            for finding in gpurig("verify", *host.flags, "--json", env=host.env).errors
            if finding["code"] == "file-changed"
        )
        assert damage.endswith(f"{leaf} was changed")

        tiny.edit(SPEC.replace("small", "other").replace("tree", "leaf"))
        ran = tiny.run(host).succeeded()
        assert "Unpack small-wheels, settings\n" in ran.stderr
        assert "Unpack cuda" not in ran.stderr
        assert "1.0" in host.run(f"cat {leaf}; other")
        assert (
            host.run(f"ls {SITE} /opt/gpurig/bin /usr/bin | grep -cx 'tree.*\\|.*small' || :")
            == "0\n"
        )
        assert host.run("cat /opt/.gpurig.provision/set-aside/*/notes") == "precious\n"


def test_each_host_of_a_fleet_gets_one_clear_message(engine, image, tiny, tmp_path):
    full = {"tmpfs": {"/opt": "size=4k"}}
    with (
        bare_host(engine, tmp_path, image) as host,
        bare_host(engine, tmp_path, image, **full) as cramped,
    ):
        host.run("mkdir /usr/local/cuda; touch /usr/local/cuda/theirs; chmod 555 /home/guest")
        before, port = host.snapshot(), f"ansible_port={host.port}"
        (tmp_path / "hosts.ini").write_text(
            f"host-unreachable ansible_port=1\n"
            f"ssh-denied {port} ansible_ssh_private_key_file={tmp_path}/host_key "
            "ansible_ssh_common_args='-o ControlPath=none'\n"
            f"host-key-unknown {port} "
            "ansible_ssh_common_args='-o ControlPath=none -o HostKeyAlias=x'\n"
            f"no-sudo ansible_port={cramped.port} ansible_user=guest\n"
            f"not-ours {port}\n"
            f"disk-full ansible_port={cramped.port}\n"
            "[all:vars]\nansible_host=127.0.0.1\nansible_user=admin\n"
            f"ansible_ssh_private_key_file={host.key}\n"
        )
        ran = tiny.run(host, target=["--inventory", tmp_path / "hosts.ini"])
        assert host.snapshot() == before
    said = {(it["problem"].partition(":")[0], it["code"]) for it in ran.errors}
    expected = {(it["name"], it["name"]) for it in ran.json["hosts"]}
    assert (said - {("no-sudo", "disk-full")}, len(expected), ran.status) == (expected, 6, 3)
    assert not any(it["ok"] or it["changed"] for it in ran.json["hosts"])
