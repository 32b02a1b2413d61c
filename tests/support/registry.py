"""Debian's docker-registry on loopback, which asks for a password."""

import base64
import json
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from types import SimpleNamespace

from tests.support.debian_programs import unpacked_packages

USER, PASSWORD = "tester", "open sesame"
_BCRYPT = "$2b$04$lS2vPlbOEjGhIcw39A9i6ucPqjFdudcZBhIdkxhoAi06793SzA24S"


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
    program = unpacked_packages("docker-registry") / "usr/bin/docker-registry"
    command = [program, "serve", folder / "config.yml"]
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


def login(registry, password=PASSWORD):
    return {
        "auths": {registry.host: {"auth": base64.b64encode(f"{USER}:{password}".encode()).decode()}}
    }


def _answers(address):
    with suppress(OSError), socket.create_connection(address):
        return True
    return False
