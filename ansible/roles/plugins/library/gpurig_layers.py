#!/usr/bin/python
"""One step of installing or removing an environment. Its action plugin sends what it needs."""

from __future__ import annotations

import base64
import errno
import fcntl
import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.gpurig_environment import CURRENT, NEXT, PREVIOUS, Environment
from ansible.module_utils.gpurig_files import (
    make_folders,
    read_record,
    remove,
    remove_empty_folders,
    sha256_of,
    state_folder,
)
from ansible.module_utils.gpurig_findings import StepFailed, drift_findings, finding, listed
from ansible.module_utils.gpurig_jobs import jobs_using

Arguments = dict[str, Any]
# The folders above the prefix that gpurig made, which go when the environment does.
_MADE = "folders.json"


def _plan(state: Path, given: Arguments, check_mode: bool) -> dict[str, Any]:
    if given["manifest"]:
        manifest = zlib.decompress(base64.b64decode(given["manifest"])).decode()
    else:
        manifest = (state / (PREVIOUS if given["previous"] else CURRENT)[0]).read_text()
    environment = Environment(manifest)
    if check_mode:
        planned = environment.plan(check_mode, given["settings"])
        return dict(planned, findings=drift_findings(planned["drift"]))
    if made := make_folders(state):
        (state / _MADE).write_text(json.dumps({"folders": made}))
    with _locked(state, environment):
        planned = environment.plan(check_mode, given["settings"])
        if planned["lacking"]:
            (state / "incoming").mkdir(mode=0o700, exist_ok=True)
            os.chown(state / "incoming", given["sender"], -1)
    return dict(planned, incoming=str(state / "incoming"))


def _unpack(state: Path, given: Arguments, check_mode: bool) -> dict[str, Any]:
    with _locked(state, environment := _staged(state)):
        for layer in given["layers"]:
            packed = state / "incoming" / layer["file"]
            if given["url"]:
                # A host compiles each imported module on every call, and this one brings many.
                from ansible.module_utils.gpurig_download import download

                download(f"{given['url'].rstrip('/')}/{layer['file']}", packed)
            try:
                _check_hash(packed, layer)
                environment.unpack(layer["name"], str(packed))
            finally:
                packed.unlink()
    return {"changed": True}


def _check_hash(packed: Path, layer: dict[str, Any]) -> None:
    if (found := sha256_of(str(packed))) != layer["sha256"]:
        problem = f"Layer {layer['name']} arrived with sha256 {found}, not {layer['sha256']}."
        raise StepFailed("download-failed", problem, "Write the layers again, and run it again.")


def _switch(state: Path, given: Arguments, check_mode: bool) -> dict[str, Any]:
    environment, findings = _staged(state), []
    with _locked(state, environment):
        if jobs := jobs_using(environment.trees):
            problem = f"These jobs started in the environment that was replaced: {listed(jobs)}."
            remedy = "They keep the files that they have open. Restart any that imports more later."
            findings.append(finding("jobs-running", "warning", problem, remedy))
        for folder in environment.switch():
            problem = f"Files that someone added or changed by hand were moved to {folder}."
            remedy = "Put into the spec what should stay, and delete that folder."
            findings.append(finding("files-set-aside", "warning", problem, remedy))
    return {"changed": True, "findings": findings}


def _discard(state: Path, given: Arguments, check_mode: bool) -> dict[str, Any]:
    with _locked(state, environment := _staged(state)):
        environment.discard()
    return {"changed": True}


def _recall(state: Path, given: Arguments, check_mode: bool) -> dict[str, Any]:
    """Returns the previous environment's settings, if all of its files are still there."""
    remedy = "Provision it with the earlier spec and lock instead."
    if not (settings := read_record(state / PREVIOUS[1])):
        problem = f"It keeps no earlier environment for {given['prefix']}."
        raise StepFailed("no-previous-environment", problem, remedy)
    if lacking := Environment((state / PREVIOUS[0]).read_text()).plan(True, settings)["lacking"]:
        problem = f"Files of the earlier environment have been changed, in {', '.join(lacking)}."
        raise StepFailed("no-previous-environment", problem, remedy)
    return {"settings": settings}


def _uninstall(state: Path, given: Arguments, check_mode: bool) -> dict[str, Any]:
    # A first run that was killed has only a staged environment, and a removed one has neither.
    manifests = [state / it[0] for it in (NEXT, CURRENT) if read_record(state / it[0])]
    if check_mode or not manifests:
        return {"changed": bool(manifests)}
    environment = Environment(manifests[-1].read_text())
    made = read_record(state / _MADE).get("folders", [])
    with _locked(state, environment):
        theirs = environment.uninstall()
        for name in (*CURRENT, _MADE, "lock"):
            remove(str(state / name))
    remove_empty_folders([str(state), *made])
    problem = f"These were added or changed by hand, and so they stay: {listed(theirs)}."
    kept = finding("files-kept", "note", problem, "Delete them if nobody needs them.")
    return {"changed": True, "findings": [kept] if theirs else []}


def _staged(state: Path) -> Environment:
    return Environment((state / NEXT[0]).read_text())


@contextmanager
def _locked(state: Path, environment: Environment) -> Iterator[None]:
    with (state / "lock").open("w") as lock:
        # A killed run's last step may still be at work.
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            yield
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                environment.discard()
            raise


_STEPS = {
    "plan": _plan,
    "unpack": _unpack,
    "switch": _switch,
    "discard": _discard,
    "recall": _recall,
    "uninstall": _uninstall,
}
_ARGUMENTS = {
    "step": {"required": True, "choices": list(_STEPS)},
    "prefix": {"required": True},
    # The manifest, compressed and in base64. Without it, one on the host is used.
    "manifest": {},
    "previous": {"type": "bool", "default": False},
    # What the other roles need to know of the environment. It is kept for a rollback.
    "settings": {"type": "dict", "default": {}},
    # The user whose SSH login writes the layers.
    "sender": {"type": "int", "default": -1},
    "layers": {"type": "list", "elements": "dict"},
    "url": {"no_log": True},
}


def main() -> None:
    module = AnsibleModule(_ARGUMENTS, supports_check_mode=True)
    os.umask(0o022)
    given = module.params
    try:
        state = Path(state_folder(given["prefix"]))
        module.exit_json(**_STEPS[given["step"]](state, given, module.check_mode))
    except StepFailed as failure:
        code, problem, remedy = failure.args
        findings = [finding(code, "error", problem, remedy)]
        module.fail_json(msg=f"{problem} {remedy}", findings=findings)
    except OSError as error:
        module.fail_json(msg=str(error))


if __name__ == "__main__":
    main()
