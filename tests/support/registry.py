"""Debian's docker-registry on loopback, which asks for a password."""

import json
import lzma
import re
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from types import SimpleNamespace

from debian.debfile import DebFile

from gpurig.lock.mirrors import debian_mirrors
from gpurig.lock.model import RELEASE_SUITE
from gpurig.store.cache import scratch
from gpurig.store.http import fetch
from tests.support.tools import TOOLS

USER, PASSWORD = "tester", "open sesame"
_BCRYPT = "$2b$04$lS2vPlbOEjGhIcw39A9i6ucPqjFdudcZBhIdkxhoAi06793SzA24S"


def registry_program():
    program = TOOLS / "docker-registry"
    if not program.exists():
        mirror = debian_mirrors(RELEASE_SUITE, None)[0]
        with scratch() as work:
            index = f"{mirror}/dists/{RELEASE_SUITE}/main/binary-amd64/Packages.xz"
            fetch(index, work / "index", 10**8)
            listed = lzma.decompress((work / "index").read_bytes()).decode()
            deb = re.search(r"Filename: (.+/docker-registry_.+)", listed)[1]
            fetch(f"{mirror}/{deb}", work / "deb", 10**8)
            content = DebFile(work / "deb").data.get_content("usr/bin/docker-registry")
        TOOLS.mkdir(exist_ok=True)
        program.write_bytes(content)
    program.chmod(0o755)
    return program


@contextmanager
def running_registry(folder):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    host = "{}:{}".format(*address)
    (folder / "htpasswd").write_text(f"{USER}:{_BCRYPT}\n")
    settings = {
        "version": 0.1,
        "storage": {"filesystem": {"rootdirectory": str(folder / "data")}},
        "http": {"addr": host},
        "auth": {"htpasswd": {"realm": "tests", "path": str(folder / "htpasswd")}},
    }
    (folder / "config.yml").write_text(json.dumps(settings))
    command = [registry_program(), "serve", folder / "config.yml"]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, stdout=log, stderr=log) as server,
    ):
        try:
            while not _answers(address):
                assert server.poll() is None, (folder / "log").read_text()
                time.sleep(0.05)
            yield SimpleNamespace(host=host, log=folder / "log", stop=server.kill)
        finally:
            server.kill()


def _answers(address):
    with suppress(OSError), socket.create_connection(address):
        return True
    return False
