"""Engines that the tests start beside the machine's own. That needs root.

Each has mount and network namespaces of its own, so it can disturb neither that engine nor the
machine's network, and its mounts go when it ends.
"""

import os
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from tests.support.debian_programs import unpacked_packages
from tests.support.running import STRANGER
from tests.support.tools import installed

KINDS = ("overlay2", "containerd", "podman", "rootless-podman")
_PRIVATE = ["unshare", "--mount", "--net", "sh", "-ec"]
_SETUP = "mount -t tmpfs tmpfs /run; ip link set lo up; "


def podman_programs():
    return installed("podman", "podman ==5.8.2") / "bin"


def _docker(kind, home):
    """A stable Debian's Docker is too old to say whether an image is whole."""
    root = unpacked_packages("docker.io", "containerd", suite="sid")
    (home / "daemon.json").write_text("{}")
    command = [root / "usr/sbin/dockerd", "--host", f"unix://{home}/socket", "--bridge=none"]
    command += ["--config-file", home / "daemon.json", "--data-root", home / "data"]
    command += ["--iptables=false", "--ip6tables=false"]
    command += [f"--feature=containerd-snapshotter={str(kind == 'containerd').lower()}"]
    return "", command, [root / "usr/bin", root / "usr/sbin"]


def _podman(kind, home):
    (home / ".config/containers").mkdir(parents=True)
    policy = '{"default": [{"type": "insecureAcceptAnything"}]}'
    (home / ".config/containers/policy.json").write_text(policy)
    (home / "cdi").mkdir()
    (home / "containers.conf").write_text(
        '[containers]\nnetns = "host"\nlog_driver = "k8s-file"\n'
        f'[network]\nnetwork_config_dir = "{home}/networks"\n'
        '[engine]\ncgroup_manager = "cgroupfs"\nevents_logger = "file"\n'
        f'cdi_spec_dirs = ["{home}/cdi"]\n'
    )
    command = [podman_programs() / "podman", f"--root={home}/data", f"--runroot={home}/run"]
    command += ["system", "service", "--time=0", f"unix://{home}/socket"]
    if kind == "podman":
        return "", command, [podman_programs()]
    (home / "passwd").write_text(f"root:x:0:0::/:\nada:x:{STRANGER}:{STRANGER}::{home}:\n")
    (home / "ids").write_text("ada:200000:65536\n")
    subprocess.run(["chown", "-R", f"{STRANGER}:{STRANGER}", home], check=True)
    mounts = {"passwd": "passwd", "subuid": "ids", "subgid": "ids"}
    setup = "".join(f'mount --bind "$HOME/{it}" /etc/{name}; ' for name, it in mounts.items())
    as_user = ["setpriv", f"--reuid={STRANGER}", f"--regid={STRANGER}", "--clear-groups"]
    return setup, as_user + command, [podman_programs(), unpacked_packages("uidmap") / "usr/bin"]


@contextmanager
def running_engine(kind):
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        home = Path(folder)
        setup, command, programs = (_podman if "podman" in kind else _docker)(kind, home)
        env = {"PATH": ":".join(map(str, [*programs, os.environ["PATH"], "/usr/sbin"]))}
        env |= dict.fromkeys(("HOME", "XDG_RUNTIME_DIR", "TMPDIR"), folder)
        env["CONTAINERS_CONF_OVERRIDE"] = f"{home}/containers.conf"
        script = [*_PRIVATE, f'{_SETUP}{setup}exec "$@"', "sh", *command]
        with (
            (home / "log").open("w") as log,
            subprocess.Popen(script, env=env, cwd=home, stdout=log, stderr=log) as server,
        ):
            try:
                while not (home / "socket").exists():
                    assert server.poll() is None, (home / "log").read_text()
                    time.sleep(0.1)
                address = {"DOCKER_HOST": f"unix://{home}/socket"}
                yield SimpleNamespace(kind=kind, home=home, env=address)
            finally:
                server.terminate()
                # Rootless Podman leaves a process that holds its namespaces.
                for pause in home.glob("libpod/tmp/pause.pid"):
                    os.kill(int(pause.read_text()), 9)
