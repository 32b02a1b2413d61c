"""Runs a shell script that needs no Python, and returns its `name value` lines as lists by name.

It also returns the connection's settings, so that `verify` can reach the host in the same way.
"""

import shlex
from contextlib import suppress
from pathlib import Path
from typing import Any

from ansible.plugins.action import ActionBase

_MARK = "gpurig-fact "
_SSH_OPTIONS = (
    *("host", "port", "remote_user", "private_key_file"),
    *("ssh_args", "ssh_common_args", "ssh_extra_args"),
)


class ActionModule(ActionBase):  # type: ignore[misc]
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        script = Path(self._find_needle("files", self._task.args["script"])).read_bytes()
        command = shlex.join(["sh", "-s", "--", *map(str, self._task.args["arguments"])])
        done = self._low_level_execute_command(command, sudoable=False, in_data=script)
        facts: dict[str, list[str]] = {}
        for line in done["stdout"].splitlines():
            if line.startswith(_MARK):
                name, _, value = line.removeprefix(_MARK).partition(" ")
                facts.setdefault(name, []).append(value.strip())
        if "finished" not in facts:
            return {"failed": True, "msg": f"No shell ran: {done['stderr'] or done['stdout']}"}
        connection = {"kind": self._connection.transport}
        for option in _SSH_OPTIONS:
            with suppress(Exception):  # Another kind of connection has other options.
                connection[option] = self._connection.get_option(option)
        return {"changed": False, "found": facts, "gpurig_connection": connection}
