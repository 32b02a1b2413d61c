"""Shows findings, and fails the host on an error. `changed` reports a change under --check."""

from typing import Any

from ansible.plugins.action import ActionBase
from ansible.utils.display import Display


class ActionModule(ActionBase):  # type: ignore[misc]
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        findings = [dict(finding) for finding in self._task.args["findings"]]
        errors = [_text(it) for it in findings if it["severity"] == "error"]
        if errors:
            return {"failed": True, "msg": "\n".join(errors), "findings": findings}
        for finding in findings:
            Display().warning(f"{(task_vars or {})['inventory_hostname']}: {_text(finding)}")
        return {"changed": self._task.args.get("changed", False), "findings": findings}


def _text(finding: dict[str, str]) -> str:
    return "{problem} {remedy} [{code}]".format(**finding)
