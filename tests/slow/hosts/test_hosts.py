"""The rarer paths of provisioning, with a tiny spec."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from gpurig import shipped
from tests.support.container_toolkit import serve_container_toolkit
from tests.support.hosts import bare_host, host_image
from tests.support.provisioning import READY, SITE, SPEC, with_tiny_archive
from tests.support.running import GPURIG, gpurig

FILES = "cd /opt/gpurig; find . -type f -exec sha256sum {} + | sort"


@pytest.fixture(scope="module")
def image(engine, tiny_mirrors):
    with host_image(engine, with_tiny_archive(tiny_mirrors) + READY) as made:
        yield made


def written(tiny, server, *flags):
    flags = ["--write-layers", server.folder, "--no-driver", *flags]
    gpurig("provision", *flags, cwd=tiny.project, env=tiny.env).succeeded()


def test_killed_change_leaves_the_old_environment_and_is_healed(tiny, host, server, tmp_path):
    tiny.changes(host)
    old = host.run(FILES)
    tiny.edit(SPEC.replace("10.2", "10.1").replace("tree", "leaf").replace("small", "other"))
    before = host.snapshot()
    assert tiny.changes(host, "--check")
    assert host.snapshot() == before

    written(tiny, server, "--write-vars", tmp_path / "vars.yml")
    cuda = (tmp_path / "vars.yml").read_text().partition("file: ")[2].split()[0]
    server.faults[cuda].append("stall")
    flags = [*host.flags, "--no-driver", "--no-verify", "--layers-url", server.url]
    env = os.environ | tiny.env | host.env
    with subprocess.Popen([*GPURIG, "provision", *flags], cwd=tiny.project, env=env) as run:
        while cuda not in dict(server.requests):
            assert run.poll() is None
            time.sleep(0.05)
        for process in [*psutil.Process(run.pid).children(recursive=True), run]:
            process.send_signal(signal.SIGKILL)
    host.run("for p in $(grep -lx python3 /proc/[0-9]*/comm | cut -d/ -f3); do kill -9 $p; done")
    assert (host.run(FILES), host.run("small")) == (old, "small 1.0\n")

    server.requests.clear()
    assert tiny.changes(host, "--layers-url", server.url)
    assert [name for name, _ in server.requests] == [cuda]
    assert host.ssh(f"echo $CUDA_VERSION; ls {SITE} | grep -c tree || :") == "10.1.243\n0\n"
    assert tiny.changes(host) == 0


def test_wrong_bytes_from_the_address_are_refused(tiny, host, server):
    written(tiny, server)
    for path in server.folder.glob("*.zst"):
        server.faults[path.name] += ["cut", "corrupt"]
    ran = tiny.run(host, "--layers-url", server.url)
    assert (ran.status, "arrived with sha256" in ran.errors[0]["problem"]) == (3, True)
    assert host.run("ls /opt") == ""


def test_disk_that_fills_up_on_the_way(engine, image, tiny, tmp_path):
    with bare_host(engine, tmp_path, image, tmpfs={"/opt": "nr_inodes=30,mode=755"}) as host:
        assert [it["code"] for it in tiny.run(host).errors] == ["disk-full"]
        assert host.run("find /opt -type f ! -name lock ! -name folders.json") == ""


def test_plain_playbook_through_a_jump_host_and_cron(tiny, host, tmp_path):
    flags = ["--write-vars", tmp_path / "vars.yml", "--no-driver"]
    gpurig("provision", *flags, cwd=tiny.project, env=tiny.env).succeeded()
    both = f"HostName 127.0.0.1\nPort {host.port}\nIdentityFile {host.key}\n"
    with (tmp_path / "ssh_config").open("a") as config:
        config.write(f"Host gate\nUser guest\n{both}Host box\nUser admin\nProxyJump gate\n{both}")
    host.run("echo '* * * * * (env; command -v python) >n; mv n seen' | crontab -; ", user="admin")
    playbook = [Path(sys.executable).with_name("ansible-playbook"), shipped.ANSIBLE / "site.yml"]
    env = host.env | {"LC_ALL": "C.UTF-8", "ANSIBLE_SSH_ARGS": "-C"}
    gpurig("-i", "box,", "-e", f"@{tmp_path}/vars.yml", program=playbook, env=env).succeeded()
    assert tiny.changes(host, target=["--host", "box"]) == 0
    seen = host.run("cron; cd /home/admin; timeout 90 sh -c 'until cat seen; do sleep 1; done'")
    assert {"CUDA_VERSION=10.2.89", "/opt/gpurig/bin/python"} <= set(seen.splitlines())


def test_environments_side_by_side_and_without_sudo(tiny, host):
    tiny.edit(f"{SPEC}prefix: /srv/envs/one")
    assert tiny.changes(host)
    tiny.edit(SPEC.replace("10.2", "10.1").replace("small", "other") + "prefix: ~/envs/two")
    guest = ["--host", host.address.replace("admin", "guest"), "--key", host.key]
    ran = tiny.run(host, target=guest).succeeded()
    assert "apt-skipped" in [finding["code"] for finding in ran.json["findings"]]
    assert tiny.changes(host, target=guest) == 0
    show = (
        "cat $CUDA_HOME/version.txt ${CUDA_HOME%/*}/lib/python3.10/where.py; head -1 $(which tree)"
    )
    for prefix, cuda in (("/srv/envs/one", "10.2.89"), ("/home/guest/envs/two", "10.1.243")):
        said = host.ssh(f". {prefix}/bin/activate; {show}", user="guest").splitlines()
        assert said == [f"CUDA Version {cuda}", f"PREFIX = '{prefix}'", f"#!{prefix}/bin/python"]
    assert host.ssh("echo $CUDA_HOME; ls /opt; ls /usr/local | grep cuda || :") == "\n"


def test_card_is_found_by_its_pci_id(engine, image, tiny, tmp_path):
    device = tmp_path / "pci/0000:00:1e.0"
    device.mkdir(parents=True)
    for name, value in {"vendor": "0x10de", "class": "0x030200", "device": "0x118a"}.items():
        (device / name).write_text(f"{value}\n")
    tiny.edit("cuda: 10.2\npython: 3.10\n")
    volumes = [f"{device.parent}:/sys/bus/pci/devices:ro"]
    with bare_host(engine, tmp_path, image, volumes=volumes) as host:
        before = host.snapshot()
        assert "Install driver 470" in tiny.run(host, "--check", driver=True).succeeded().stderr
        host.run('sed -i \'s/ID="12"/ID="13"/\' /usr/lib/os-release')
        [error] = tiny.run(host, driver=True).errors
        assert "debian-13 has no driver for k520" in error["problem"]
        assert {*host.snapshot().splitlines()} - {*before.splitlines()} == {
            line for line in host.snapshot().splitlines() if "lib/os-release" in line
        }


def test_containers_merge_into_daemon_json(tiny, host, server, tiny_mirrors):
    serve_container_toolkit(server, tiny_mirrors.gpg)
    flags = ["--containers", "--", "-e", f"containers_repository={server.url}"]
    host.run("mkdir /etc/docker; echo '{oops' >/etc/docker/daemon.json")
    assert tiny.run(host, *flags).errors[0]["code"] == "bad-daemon-json"

    theirs = {"log-opts": {"tag": "{{.Name}}"}, "runtimes": {"other": {"path": "/x"}}}
    host.run(f"echo '{json.dumps(theirs)}' >/etc/docker/daemon.json")
    assert tiny.changes(host, *flags)
    merged = json.loads(host.run("command -v dockerd >/dev/null; cat /etc/docker/daemon.json"))
    assert merged["runtimes"].pop("nvidia")["path"] == "nvidia-container-runtime"
    assert merged == theirs
    assert tiny.changes(host, *flags) == 0
