"""A real SSH server on loopback, which lets in the current user with one key."""

import getpass
import os
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from tests.support.tools import tool


@contextmanager
def ssh_server(folder):
    for name in ("host_key", "key"):
        keygen = [tool("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", folder / name]
        subprocess.run(keygen, check=True)
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    (folder / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host_key\nPidFile none\n"
        f"AuthorizedKeysFile {folder}/key.pub\nStrictModes no\nPasswordAuthentication no\n"
        f"Banner {folder}/banner\n"
    )
    (folder / "banner").write_text("Authorised users only.")
    (folder / "known_hosts").write_text(
        f"[127.0.0.1]:{port} {(folder / 'host_key.pub').read_text()}"
    )
    # The client reads these settings, and none of the user's own.
    (folder / "ssh").write_text(
        f'#!/bin/sh\nexec "{tool("ssh")}" -F none -o IdentityAgent=none -o IdentityFile=none '
        f'-o UserKnownHostsFile={folder}/known_hosts "$@"\n'
    )
    (folder / "ssh").chmod(0o755)
    sshd = [tool("sshd"), "-D", "-e", "-f", folder / "sshd_config"]
    with subprocess.Popen([*_with_its_account(folder), *sshd]) as server:
        try:
            while server.poll() is None and not _listens(port):
                time.sleep(0.05)
            assert server.poll() is None
            yield SimpleNamespace(
                address=f"{getpass.getuser()}@127.0.0.1:{port}",
                key=folder / "key",
                env={"PATH": f"{folder}:{os.environ['PATH']}"},
            )
        finally:
            server.terminate()


def _with_its_account(folder):
    """As root, sshd needs an account of its own. Only its own mount namespace gets one."""
    if os.geteuid() != 0:
        return []
    accounts = Path("/etc/passwd").read_text() + "sshd:x:65533:65534::/:/bin/false\n"
    (folder / "passwd").write_text(accounts)
    Path("/var/empty").mkdir(mode=0o755, exist_ok=True)  # It confines itself there.
    mounting = 'mount --bind "$0" /etc/passwd && exec "$@"'
    return ["unshare", "--mount", "sh", "-c", mounting, folder / "passwd"]


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
