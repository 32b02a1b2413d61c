"""The target that is another machine, reached with the user's ssh client and its settings."""

import re
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from subprocess import CompletedProcess
from typing import NamedTuple

from gpurig.findings import BadInput, ToolFailed
from gpurig.target.base import TIME_LIMIT_SECONDS, time_limited
from gpurig.target.local import run_here

_ADDRESS = re.compile(
    r"(?:ssh://)?(?:(?P<user>\w[\w.@-]*)@)?"
    r"(?:(?P<name>\w[\w.-]*)|\[(?P<ipv6>[0-9A-Fa-f:.]+)\])(?::(?P<port>[0-9]{1,5}))?",
    re.ASCII,
)
_CONNECT_SECONDS = 20
SSH_ARGUMENTS = ("-T", "-o", "BatchMode=yes", "-o", f"ConnectTimeout={_CONNECT_SECONDS}")
# What comes before these lines is from ssh, the server's banner or the login profile.
_OUTPUT, _ERRORS = "gpurig-output-starts", "gpurig-errors-start"


@dataclass(frozen=True)
class SshTarget:
    address: str
    arguments: tuple[str, ...]
    why_no_gpu: str | None = None

    def run(
        self, command: Sequence[str], user: int = 0, seconds: int = TIME_LIMIT_SECONDS
    ) -> CompletedProcess[str]:
        """Run a command in a login shell, as the user who logs in, whatever `user` is."""
        # The script goes to sh on standard input, because the login shell may be csh.
        script = (
            f"(echo; echo {_ERRORS}) >&2; echo; echo {_OUTPUT}; "
            f"exec {shlex.join(time_limited(command, seconds))} </dev/null"
        )
        login = "if command -v bash >/dev/null; then exec bash -ls; else exec sh -ls; fi"
        ssh = ["ssh", *self.arguments, f"sh -c '{login}'"]
        done = run_here(ssh, seconds + 2 * _CONNECT_SECONDS, script)
        _, started, stdout = done.stdout.partition(f"\n{_OUTPUT}\n")
        if not started:
            reason = done.stderr.strip()[-500:] or "it did not answer"
            raise ToolFailed.of(
                "ssh-failed",
                f"Could not run a command on {self.address}: {reason}",
                "Make `ssh` reach it without asking anything: accept its host key, and give --key "
                "or use ssh-agent.",
            )
        stderr = done.stderr.split(f"\n{_ERRORS}\n", 1)[-1]
        return CompletedProcess(command, done.returncode, stdout, stderr)


class Address(NamedTuple):
    user: str | None
    name: str
    port: str | None


def parse_address(address: str) -> Address:
    """Read the value of --host: [user@]name[:port], with an IPv6 address in brackets."""
    parts = _ADDRESS.fullmatch(address.strip())
    if parts is None or not 0 < int(parts["port"] or 22) < 65536:
        remedy = "Write it like admin@box, admin@box:2222 or admin@[::1]."
        raise BadInput.of("bad-flag", f"--host {address[:100]!r} is not an address.", remedy)
    return Address(parts["user"], parts["name"] or parts["ipv6"], parts["port"])


def require_key(key: Path | None) -> None:
    if key and not key.is_file():
        raise BadInput.of("bad-flag", f"There is no key at {key}.", "Give --key a private key.")


def ssh_target(address: str, key: Path | None) -> SshTarget:
    user, name, port = parse_address(address)
    require_key(key)
    if not shutil.which("ssh"):
        remedy = "Install it: `sudo apt-get install openssh-client`."
        raise ToolFailed.of("ssh-failed", "--host needs the ssh command.", remedy)
    arguments = list(SSH_ARGUMENTS)
    arguments += ["-i", str(key)] if key else []
    arguments += ["-l", user] if user else []
    arguments += ["-p", port] if port else []
    return SshTarget(address, (*arguments, "--", name))
