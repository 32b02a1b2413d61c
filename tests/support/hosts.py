"""Hosts to provision: containers of our own Debian base, with a real sshd on loopback."""

import json
import os
import shlex
import socket
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from gpurig.image.engine import LABEL
from gpurig.image.oci import make_image
from gpurig.layers.build import build_layers
from gpurig.layers.plan import os_plan
from gpurig.progress import Progress
from gpurig.sandbox.machine import Machine
from gpurig.store.cache import scratch
from gpurig.store.store import Store
from tests.support.debian_programs import MIRROR
from tests.support.running import default_lock
from tests.support.tools import tool

# No Python: provision has to bring it.
_SETUP = """
apt-get -qq update
apt-get -qq install --no-install-recommends openssh-server sudo
useradd --create-home --shell /bin/bash admin
useradd --create-home --shell /bin/bash guest
echo 'admin ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/admin
mkdir -p /run/sshd
rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb
"""
_START = """
printf '%s\\n' "$HOST_KEY" >/etc/ssh/key && chmod 600 /etc/ssh/key
echo "$KEY" >/etc/ssh/authorized
exec /usr/sbin/sshd -D -e -h /etc/ssh/key -o "ListenAddress 127.0.0.1:$PORT" \
    -o AuthorizedKeysFile=/etc/ssh/authorized -o Banner=/etc/issue.net
"""


@dataclass
class Host:
    container: object
    port: int
    folder: Path

    @property
    def address(self):
        return f"admin@127.0.0.1:{self.port}"

    @property
    def key(self):
        return self.folder / "key"

    @property
    def host_key(self):
        return (self.folder / "host_key.pub").read_text().strip()

    @property
    def env(self):
        """With an ssh and an sftp that read this folder's settings, and none of the user's."""
        return {"PATH": f"{self.folder}/bin:{os.environ['PATH']}"}

    @property
    def flags(self):
        return ["--host", self.address, "--key", self.key]

    def authorize(self, public_key):
        self.run(f"echo {shlex.quote(public_key.strip())} >>/etc/ssh/authorized")

    def run(self, script, user="root"):
        status, output = self.container.exec_run(["sh", "-ec", script], user=user)
        assert status == 0, output.decode()
        return output.decode()

    def ssh(self, command, user="admin"):
        ssh = [self.folder / "bin/ssh", "-i", self.key, "-p", str(self.port), f"{user}@127.0.0.1"]
        return subprocess.run([*ssh, command], capture_output=True, text=True, check=True).stdout

    def snapshot(self):
        """Changes when any file does, but for the traces of a login and of sudo."""
        return self.run(
            r"find / -xdev \( -path /tmp -o -path /run -o -path /var/log -o -name .ansible "
            r"-o -name .sudo_as_admin_successful \) -prune "
            r"-o ! -type d -printf '%p %s %T@\n' | sort"
        )

    def listing(self):
        """Every path with its mode and content, but for logs, caches and the traces of a login."""
        pruned = "/tmp /var/tmp /run /var/log /var/cache /var/lib/apt/lists /var/lib/sudo"
        skipped = " -o ".join(f"-path {it}" for it in pruned.split())
        lines = self.run(
            rf"find / -xdev \( {skipped} -o -name .ansible -o -name .sudo_as_admin_successful \) "
            r"-prune -o -printf '%p %y %m %u %l\n' -type f -size -1000 -exec md5sum {} +"
        )
        return set(lines.splitlines())


@contextmanager
def host_image(engine, script="", base=None):
    """The bare host's image, or `base` after the script."""
    if base is None:
        lock, machine = default_lock(), Machine(None, Progress())
        layers = build_layers([os_plan(lock)], lock, Store(Progress()), lambda: machine.sandbox)
        with engine.loaded(make_image(layers, {"Labels": {LABEL: "test-host"}})) as tag:
            sources = f"echo 'deb {MIRROR} bookworm main' >/etc/apt/sources.list"
            image = _committed(engine, tag, sources + _SETUP + script)
    else:
        image = _committed(engine, base, script)
    try:
        yield image.id
    finally:
        image.remove(force=True)


@contextmanager
def debian_11_image(engine, script=""):
    """A bare host's image. Making it needs mmdebstrap."""
    # The security archive is left out, because its index lists files that mirrors have dropped.
    source = f"deb {MIRROR} bullseye main"
    with scratch() as work:
        tar = work / "root.tar"
        subprocess.run(["mmdebstrap", "--variant=apt", "bullseye", tar, source], check=True)
        said = engine.client.api.import_image_from_file(str(tar))
    base = json.loads(said.splitlines()[-1])["status"]
    # Removing the host's image also removes its parent, which has no tag.
    with host_image(engine, _SETUP + script, base) as image:
        yield image


def _committed(engine, base, script):
    options = {"network_mode": "host", "environment": {"DEBIAN_FRONTEND": "noninteractive"}}
    with engine.container(base, ["sh", "-ec", script], **options) as container:
        container.start()
        assert container.wait()["StatusCode"] == 0, container.logs().decode()[-3000:]
        return container.commit()


@contextmanager
def bare_host(engine, folder, image=None, **options):
    """Hosts that share a folder share their keys and their known_hosts."""
    if image is None:
        with host_image(engine) as made, bare_host(engine, folder, made, **options) as host:
            yield host
        return
    write_client_files(folder)
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    keys = {"HOST_KEY": folder / "host_key", "KEY": folder / "key.pub"}
    variables = {name: path.read_text() for name, path in keys.items()} | {"PORT": port}
    options |= {"network_mode": "host", "environment": variables, "init": True}
    with engine.container(image, ["sh", "-ec", _START], **options) as container:
        container.start()
        host = Host(container, port, folder)
        with (folder / "known_hosts").open("a") as known:
            known.write(f"[127.0.0.1]:{port} {host.host_key}\n")
        _wait_for(port, container)
        yield host


def _wait_for(port, container):
    for _ in range(600):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.05)
    raise AssertionError(container.logs().decode())


def write_client_files(folder):
    if (folder / "key").exists():
        return
    (folder / "bin").mkdir(parents=True)
    for name in ("host_key", "key"):
        keygen = [tool("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", folder / name]
        subprocess.run(keygen, check=True)
    (folder / "ssh_config").write_text(
        f"IdentityAgent none\nIdentityFile none\nUserKnownHostsFile {folder}/known_hosts\n"
        "BatchMode yes\n"
    )
    for name in ("ssh", "sftp", "scp"):
        program = f'#!/bin/sh\nexec "{tool(name)}" -F "{folder}/ssh_config" "$@"\n'
        (folder / "bin" / name).write_text(program)
        (folder / "bin" / name).chmod(0o755)
