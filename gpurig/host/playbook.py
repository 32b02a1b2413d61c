"""Runs ansible-playbook, and follows what happens on each host."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from gpurig import shipped
from gpurig.findings import BadInput, ToolFailed
from gpurig.paths import user_path

Event = dict[str, Any]

_POLL_SECONDS = 0.05
_FORKS = 20
_SYSTEM_CONFIG = "/etc/ansible/ansible.cfg"
# The user's environment overrides _DEFAULTS, and _SETTINGS overrides the user's environment.
_DEFAULTS = {"ANSIBLE_FORKS": str(_FORKS), "ANSIBLE_TIMEOUT": "20"}
_SETTINGS = {
    "ANSIBLE_HOST_KEY_CHECKING": "true",
    "ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED": "true",
    "ANSIBLE_HOST_PATTERN_MISMATCH": "ignore",
    "ANSIBLE_RETRY_FILES_ENABLED": "false",
    # Ansible refuses a locale that is not UTF-8.
    "LC_ALL": "C.UTF-8",
    "PYTHONDONTWRITEBYTECODE": "1",
}


def run_playbook(
    name: str, arguments: Sequence[str], on_event: Callable[[Event], None], show: bool
) -> None:
    """Runs a shipped playbook, and calls `on_event` for each event of the callback plugin.

    With `show`, Ansible's output goes to standard error. Raises BadInput if no host was tried.
    """
    if not shutil.which("ssh"):
        remedy = "Install it: `sudo apt-get install openssh-client`."
        raise ToolFailed.of("ssh-failed", "Provisioning needs the ssh command.", remedy)
    with _work_folder() as work, (work / "log").open("w+", errors="replace") as log:
        (work / "events").touch()
        for_this_run = {
            "GPURIG_EVENTS": str(work / "events"),
            "ANSIBLE_SSH_CONTROL_PATH_DIR": str(work),
        }
        program = [sys.executable, "-P", "-m", "ansible", "playbook"]
        process = subprocess.Popen(
            [*program, str(shipped.ANSIBLE / name), *arguments],
            env=_DEFAULTS | _without_compression() | os.environ | _SETTINGS | for_this_run,
            stdout=sys.stderr if show else log,
            stderr=sys.stderr if show else log,
        )
        seen = 0
        try:
            for event in _events(work / "events", process):
                seen += 1
                on_event(event)
        finally:
            process.terminate()
            process.wait()
        if not seen:
            log.seek(0)
            raise _no_host_reached(log.read())


def _without_compression() -> dict[str, str]:
    """Returns the variable that turns off ssh's compression, unless the user set ssh_args.

    Ansible's default compresses the layers a second time, which is slower than unpacking them.
    """
    chosen = os.environ.get("ANSIBLE_CONFIG", "")
    places = (chosen, f"{chosen}/ansible.cfg", "ansible.cfg", "~/.ansible.cfg", _SYSTEM_CONFIG)
    for place in places:
        with suppress(OSError):
            if re.search(rb"(?m)^\s*ssh_args\b", user_path(place).read_bytes()):
                return {}
    return {"ANSIBLE_SSH_ARGS": "-o ControlMaster=auto -o ControlPersist=60s"}


def _events(path: Path, process: "subprocess.Popen[bytes]") -> Iterator[Event]:
    """Yields the lines of JSON that are appended to the file, until the process ends."""
    with path.open("rb") as stream:
        pending, ended = b"", False
        while not ended:
            with suppress(subprocess.TimeoutExpired):
                process.wait(_POLL_SECONDS)
                ended = True
            *lines, pending = (pending + stream.read()).split(b"\n")
            yield from map(json.loads, lines)


@contextmanager
def _work_folder() -> Iterator[Path]:
    """Yields a folder with a short path, as SSH's control sockets need, and closes them after."""
    with TemporaryDirectory(prefix="gpurig-") as folder:
        try:
            yield Path(folder)
        finally:
            for socket in filter(Path.is_socket, list(Path(folder).iterdir())):
                closing = ["ssh", "-F", "none", "-S", str(socket), "-O", "exit", "host"]
                subprocess.run(closing, capture_output=True)


def _no_host_reached(log: str) -> BadInput:
    lines = [line for line in log.splitlines() if "error" in line.lower() or "Failed" in line]
    reason = "\n".join(lines[:5]) or "the inventory names no host that was chosen."
    remedy = "Check --inventory, and the arguments after `--`."
    return BadInput.of("bad-inventory", f"Ansible did not start: {reason[:1500]}", remedy)
