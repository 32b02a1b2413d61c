"""Turns Ansible's events into one result for each host, with any failure as a finding."""

import re
import shlex
from dataclasses import dataclass, field
from typing import Any

from gpurig.findings import Faulty, Finding, ToolFailed, has_errors
from gpurig.host.playbook import Event
from gpurig.target.base import Target
from gpurig.target.local import LocalTarget
from gpurig.target.ssh import SSH_ARGUMENTS, SshTarget

# Each row has a pattern, a code, a problem and a remedy. The first match wins.
_CAUSES = (
    (
        r"No space left on device|[Dd]isk quota exceeded|don't have enough free space",
        "disk-full",
        "Its disk is full.",
        "Free some space there, and run this again. The environment in use is intact.",
    ),
    (
        r"IDENTIFICATION HAS CHANGED",
        "host-key-changed",
        "Its host key is not the one that ssh knows.",
        "If the host was reinstalled, remove the old key with `ssh-keygen -R`.",
    ),
    (
        r"Host key verification failed",
        "host-key-unknown",
        "ssh does not know its host key.",
        "Log in once with `ssh`, and compare the key's fingerprint.",
    ),
    (
        r"Permission denied \(|Too many authentication failures",
        "ssh-denied",
        "It refused the SSH key.",
        "Check the user's name, and give --key the right private key or use ssh-agent.",
    ),
    (
        r"(Missing|Incorrect) sudo password|a password is required|not in the sudoers",
        "no-sudo",
        "sudo refused.",
        "If it wants a password, add `-- --ask-become-pass`.",
    ),
)
_QUOTED_CHARACTERS = 1000
_TOOL_FAILURE_CODE = re.compile(r"disk-full|host-.*|ssh-.*|no-sudo|.*-failed")


@dataclass
class PlayResult:
    """What the playbook has done on one host so far."""

    name: str
    changed: int = 0
    findings: list[Finding] = field(default_factory=list)
    prefix: str | None = None
    connection: dict[str, Any] = field(default_factory=dict)
    finished: bool = False
    drift: list[str] = field(default_factory=list)

    def take(self, event: Event) -> None:
        """Updates the result with one of this host's events."""
        if event["event"] == "finished":
            self.changed, self.finished = event["changed"], True
            return
        if event["event"] == "started":
            return
        self.drift += event.get("drift", ())
        self.connection = event["connection"] or self.connection
        self.prefix = (event["prefix"] or [self.prefix])[0]
        self.findings += [Finding(**finding) for finding in event["findings"]]
        if event["event"] in ("failed", "unreachable") and not has_errors(self.findings):
            self.findings.append(_failure(event))

    @property
    def exit_status(self) -> int:
        codes = [it.code for it in self.findings if it.severity == "error"]
        if any(map(_TOOL_FAILURE_CODE.fullmatch, codes)):
            return ToolFailed.exit_status
        return Faulty.exit_status if codes else 0

    @property
    def target(self) -> Target | None:
        """The host, reached with Ansible's settings, or None if that was not by SSH or locally.

        It uses a new connection, because only a new login has the environment's variables.
        """
        connection = self.connection
        if connection.get("kind") != "ssh":
            return LocalTarget() if connection.get("kind") == "local" else None
        arguments = [*SSH_ARGUMENTS, "-o", "ControlMaster=no", "-o", "ControlPath=none"]
        for flag, option in (("-i", "private_key_file"), ("-l", "remote_user"), ("-p", "port")):
            arguments += [flag, str(connection[option])] if connection.get(option) else []
        for option in ("ssh_args", "ssh_common_args", "ssh_extra_args"):
            arguments += shlex.split(connection.get(option) or "")
        return SshTarget(self.name, (*arguments, "--", connection["host"]))


def _failure(event: Event) -> Finding:
    text = f"{event['text']}\n{event['output']}".strip().replace("\r", "")
    for pattern, code, problem, remedy in _CAUSES:
        if re.search(pattern, text):
            return Finding(code, "error", problem, remedy)
    if event["event"] == "unreachable":
        reason = text.rpartition("via ssh: ")[2].strip()[-300:]
        remedy = "Check its address, its port and its firewall."
        return Finding("host-unreachable", "error", f"ssh could not reach it: {reason}", remedy)
    # apt gives a failed download among its errors, and a failed build in its ordinary output. So
    # the end of each is kept, however long the other is.
    ends = "\n".join(event[part].strip()[-_QUOTED_CHARACTERS:] for part in ("text", "output"))
    problem = f'The task "{event["task"]}" failed: ' + ends.strip().replace("\r", "")
    remedy = "Mend that, and run this again. Add `-- -v` to see Ansible's own output."
    return Finding("task-failed", "error", problem, remedy)
