"""Sends a host the manifest or the layers that a step of the gpurig_layers module needs.

`copy` would hash each layer three more times, and keep it in the user's home meanwhile.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleActionFail, AnsibleError
from ansible.plugins.action import ActionBase

# A batch ends with the layer that takes it past this size.
_BATCH_BYTES = 100_000_000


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
                return step("plan", manifest=manifest or None, **passed)
            if given["step"] in ("recall", "uninstall"):
                return step(given["step"])
            if self._task.check_mode:
                return {"changed": True}
            if given["step"] == "switch":
                return step("switch")
            return self._unpack(given, step)
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)

    def _unpack(self, given: dict[str, Any], step: Any) -> dict[str, Any]:
        result: dict[str, Any] = {}
        for batch in _batches(given["layers"]):
            for layer in () if given["url"] else batch:
                source = _local(given, layer["file"])
                try:
                    self._transfer_file(str(source), f"{given['incoming']}/{layer['file']}")
                except AnsibleError as error:
                    if "No space left" in str(error) or "quota exceeded" in str(error):
                        step("discard")
                    raise
            result = step("unpack", layers=batch, url=given["url"] or None)
            if result.get("failed"):
                break
        return result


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
