"""Sends a host the manifest or the layers that a step of the gpurig_layers module needs.

`copy` would hash each layer three more times, and keep it in the user's home meanwhile.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleActionFail, AnsibleError
from ansible.plugins.action import ActionBase

# A batch ends with the layer that takes it past this size.
_BATCH_BYTES = 100_000_000
# The fact that lists the files which have been sent since the plan.
_SENT = "gpurig_sent"


class ActionModule(ActionBase):  # type: ignore[misc]
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        given = dict(self._task.args)

        def step(name: str, **arguments: Any) -> dict[str, Any]:
            arguments |= {"step": name, "prefix": given["prefix"]}
            return dict(self._execute_module("gpurig_layers", arguments, task_vars=task_vars))

        try:
            if given["step"] == "plan":
                manifest = given["manifest"] and _local(given, given["manifest"]).read_text()
                passed = {name: given[name] for name in ("previous", "settings", "sender")}
                planned = step("plan", manifest=manifest or None, **passed)
                return planned | {"ansible_facts": {_SENT: []}}
            if given["step"] in ("recall", "uninstall"):
                return step(given["step"])
            if self._task.check_mode:
                return {"changed": True}
            if given["step"] == "switch":
                return step("switch")
            facts = (task_vars or {})["ansible_facts"]
            return self._unpack(given, step, list(facts.get(_SENT, ())))
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)

    def _unpack(self, given: dict[str, Any], step: Any, sent: list[str]) -> dict[str, Any]:
        """Unpacks each batch while the next is sent, which may be the first of the next role's."""
        own = list(_batches(given["layers"]))
        unsent = [it for it in given["lacking"] if it["file"] not in sent]
        others = (role for role in given["roles"] if role != given["layers"][0]["role"])
        by_role = ([it for it in unsent if it["role"] == role] for role in others)
        later = (batch for layers in by_role for batch in _batches(layers))
        # Of Ansible's connections, only ssh is known to run two commands at once.
        is_concurrent = self._connection.transport == "ssh"

        def send(batch: list[dict[str, Any]], connection: Any) -> None:
            for name in () if given["url"] else (it["file"] for it in batch):
                if name not in sent:
                    connection.put_file(str(_local(given, name)), f"{given['incoming']}/{name}")
                    sent.append(name)

        result: dict[str, Any] = {}
        for batch, coming in zip(own, [*own[1:], next(later, [])], strict=True):
            try:
                send(batch, self._connection)
            except AnsibleError as error:
                if "No space left" in str(error) or "quota exceeded" in str(error):
                    step("discard")
                raise
            with ThreadPoolExecutor(1) as sender:
                # A transfer that fails here is made again in its turn, which reports the cause.
                sender.submit(send, coming if is_concurrent else [], copy(self._connection))
                result = step("unpack", layers=batch, url=given["url"] or None)
            if result.get("failed"):
                break
        return result | {"ansible_facts": {_SENT: sent}}


def _batches(layers: list[dict[str, Any]]) -> Iterator[list[dict[str, Any]]]:
    """Groups small layers, since starting a module takes longer than unpacking one of them."""
    batch: list[dict[str, Any]] = []
    for layer in sorted(layers, key=lambda it: int(it["packed_size"])):
        batch.append(dict(layer))
        if sum(it["packed_size"] for it in batch) > _BATCH_BYTES:
            yield batch
            batch = []
    if batch:
        yield batch


def _local(given: dict[str, Any], name: str) -> Path:
    path = Path(given["folder"], name)
    if not path.is_file():
        raise AnsibleActionFail(f"{path} is gone. Run `gpurig provision --write-vars` again.")
    return path
