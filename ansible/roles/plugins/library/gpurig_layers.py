#!/usr/bin/python
"""One step of installing an environment. Its action plugin sends what the step needs."""

from __future__ import annotations

import base64
import errno
import fcntl
import http.client
import os
import re
import shutil
import time
import zlib
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.gpurig_environment import Environment
from ansible.module_utils.gpurig_files import sha256_of, state_folder
from ansible.module_utils.urls import open_url

_ARGUMENTS = {
    "step": {"required": True, "choices": ["plan", "unpack", "switch", "discard"]},
    "prefix": {"required": True},
    # The manifest, compressed and in base64. Without it, the one on the host is used.
    "manifest": {},
    # The user whose SSH login writes the layers.
    "sender": {"type": "int", "default": -1},
    "layer": {"type": "dict"},
    "url": {"no_log": True},
}
_ATTEMPTS = 4


class StepFailed(Exception):
    """A failure to report as a finding. Its arguments are the code, problem and remedy."""


def _fetch(url: str, path: Path) -> None:
    """Downloads a file, resuming from the bytes that an earlier attempt left."""
    for attempt in range(_ATTEMPTS):
        done = path.stat().st_size if path.exists() else 0
        try:
            reply = open_url(url, timeout=60, headers={"Range": f"bytes={done}-"} if done else {})
            with path.open("ab" if reply.status == 206 else "wb") as file:
                shutil.copyfileobj(reply, file, 1024 * 1024)
            if not reply.length:
                return
            reason = "the transfer was cut off"
        except (OSError, http.client.HTTPException) as error:
            status, reason = getattr(error, "code", 500), str(error)
            if status == 416:  # Nothing is left to send.
                return
            if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
                raise
            if status < 500 and status not in (408, 429):
                break
        time.sleep(2**attempt / 2)
    problem = f"Could not download {re.sub(r'//[^/]*@', '//', url)}: {reason}."
    raise StepFailed(
        "download-failed", problem, "Serve the folder that --write-layers makes there."
    )


def _unpack(environment: Environment, layer: dict[str, Any], url: str | None, folder: Path) -> None:
    packed = folder / layer["file"]
    if url:
        _fetch(f"{url.rstrip('/')}/{layer['file']}", packed)
    try:
        found = sha256_of(str(packed))
        if found != layer["sha256"]:
            problem = f"Layer {layer['name']} arrived with sha256 {found}, not {layer['sha256']}."
            raise StepFailed(
                "download-failed", problem, "Write the layers again, and run it again."
            )
        environment.unpack(layer["name"], str(packed))
    finally:
        packed.unlink()


def _set_aside(folder: str) -> dict[str, str]:
    problem = f"Files that someone added or changed by hand were moved to {folder}."
    remedy = "Put into the spec what should stay, and delete that folder."
    return {"code": "files-set-aside", "severity": "warning", "problem": problem, "remedy": remedy}


def _run(step: str, environment: Environment, state: Path, given: dict[str, Any]) -> dict[str, Any]:
    if step == "plan":
        planned = environment.plan(check_mode=False)
        if planned["lacking"]:
            (state / "incoming").mkdir(mode=0o700, exist_ok=True)
            os.chown(state / "incoming", given["sender"], -1)
        return dict(planned, changed=False, incoming=str(state / "incoming"))
    if step == "switch":
        return {"changed": True, "findings": [*map(_set_aside, environment.switch())]}
    if step == "unpack":
        _unpack(environment, given["layer"], given["url"], state / "incoming")
    else:
        environment.discard()
    return {"changed": True}


def _step(given: dict[str, Any], check_mode: bool) -> dict[str, Any]:
    step, state = given["step"], Path(state_folder(given["prefix"]))
    if given["manifest"]:
        manifest = zlib.decompress(base64.b64decode(given["manifest"])).decode()
    else:
        manifest = (state / ("manifest.json" if step == "plan" else "next.json")).read_text()
    environment = Environment(manifest)
    if check_mode:
        return dict(environment.plan(check_mode))
    state.mkdir(parents=True, exist_ok=True)
    with (state / "lock").open("w") as lock:
        # A killed run's last step may still be at work.
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            return _run(step, environment, state, given)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                environment.discard()
            raise


def main() -> None:
    module = AnsibleModule(_ARGUMENTS, supports_check_mode=True)
    os.umask(0o022)
    try:
        module.exit_json(**_step(module.params, module.check_mode))
    except StepFailed as failure:
        code, problem, remedy = failure.args
        finding = {"code": code, "severity": "error", "problem": problem, "remedy": remedy}
        module.fail_json(msg=f"{problem} {remedy}", findings=[finding])
    except OSError as error:
        module.fail_json(msg=str(error))


if __name__ == "__main__":
    main()
