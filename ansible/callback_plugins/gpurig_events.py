"""Writes what happens on each host, as lines of JSON, for `gpurig provision` to read."""

import json
import os
from typing import Any

from ansible import constants
from ansible.plugins.callback import CallbackBase


class CallbackModule(CallbackBase):  # type: ignore[misc]
    """Active only when GPURIG_EVENTS names the file to write to."""

    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "notification"
    CALLBACK_NAME = "gpurig_events"
    CALLBACK_NEEDS_ENABLED = False

    def __init__(self) -> None:
        super().__init__()
        self._path = os.environ.get("GPURIG_EVENTS")
        self.disabled = not self._path
        if self._path:
            # At the default interval Ansible keeps a core busy, and no variable can change it.
            constants.DEFAULT_INTERNAL_POLL_INTERVAL = 0.01

    def v2_runner_on_start(self, host: Any, task: Any) -> None:
        self._write(event="started", host=host.get_name(), task=task.name)

    def v2_runner_on_ok(self, result: Any) -> None:
        self._result("changed" if result.is_changed() else "ok", result)

    def v2_runner_on_failed(self, result: Any, ignore_errors: bool = False) -> None:
        if not ignore_errors:
            self._result("failed", result)

    def v2_runner_on_unreachable(self, result: Any) -> None:
        self._result("unreachable", result)

    def v2_playbook_on_stats(self, stats: Any) -> None:
        for host in stats.processed:
            self._write(event="finished", host=host, **stats.summarize(host))

    def _result(self, event: str, result: Any) -> None:
        returned = result.result
        parts = [returned, *(it for it in returned.get("results", ()) if isinstance(it, dict))]
        keys = ("msg", "stderr", "module_stderr", "module_stdout")
        self._write(
            event=event,
            host=result.host.get_name(),
            task=result.task.name,
            text="\n".join(str(part[key]) for part in parts for key in keys if part.get(key)),
            output=str(returned.get("stdout", ""))[-2000:],
            findings=[it for part in parts for it in part.get("findings", [])],
            drift=returned.get("drift", []),
            connection=returned.get("gpurig_connection"),
            prefix=returned.get("found", {}).get("prefix"),
        )

    def _write(self, **event: Any) -> None:
        with open(str(self._path), "a", encoding="utf-8") as events:
            events.write(json.dumps(event, default=str) + "\n")
