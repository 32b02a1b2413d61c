"""Makes an SSH container play the instance that moto launches."""

import base64
from contextlib import contextmanager

from tests.support.aws import aws_server, console_with

# The container has no systemd. Nothing here can power anything off.
_SYSTEMCTL = """
printf '#!/bin/sh\\necho "$@" >>/var/log/systemctl\\n' >/usr/local/bin/systemctl
chmod 755 /usr/local/bin/systemctl
"""


@contextmanager
def aws_with_instance(host, folder):
    """Yields moto's front, and the variables that lead gpurig there and to the container."""

    def boot(forward, parameters):
        """What cloud-init does."""
        public_key = aws.asked("ImportKeyPair")[-1]["PublicKeyMaterial"]
        host.authorize(base64.b64decode(public_key).decode())
        host.run(base64.b64decode(parameters["UserData"]).decode())
        return forward()

    host.run(_SYSTEMCTL)
    # The front gives every instance the address 127.0.0.1.
    with (host.folder / "ssh_config").open("a") as settings:
        settings.write(f"Port {host.port}\n")
    with aws_server() as aws:
        aws.console = console_with(host.host_key)
        aws.faults["RunInstances"] = [boot]
        yield aws, aws.env(folder) | host.env
