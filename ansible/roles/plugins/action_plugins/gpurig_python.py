"""Unpacks the spec's Python for Ansible's own use, on a host with neither Python nor sudo."""

import gzip
import shlex
import shutil
import tempfile
from pathlib import Path
from typing import Any

from ansible.plugins.action import ActionBase

# Both scripts take the folder and the archive's name. _CHECK exits with 9 if the archive must be
# unpacked, and _UNPACK exits with 9 if its Python is too old for Ansible.
_CHECK = '[ "$(cat "$0/source")" = "$1" ] || { rm -rf "$0" && mkdir -p "$0" && exit 9; }'
_UNPACK = """cd "$0" && tar -xzf python.tgz && rm python.tgz || exit
opt/gpurig/bin/python -c 'import sys; sys.exit(sys.version_info < (3, 9))' || exit 9
echo "$1" >source"""


class ActionModule(ActionBase):  # type: ignore[misc]
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        archive, folder = Path(self._task.args["archive"]), self._task.args["folder"]

        def shell(script: str) -> dict[str, Any]:
            command = shlex.join(["sh", "-c", script, folder, archive.name])
            return dict(self._low_level_execute_command(command, sudoable=False))

        if (done := shell(_CHECK))["rc"] != 9:
            return {"changed": False, "failed": done["rc"] != 0, "msg": done["stderr"]}
        # Only gzip is sure to be on the host. An Ansible outside gpurig may lack this library.
        import zstandard

        with tempfile.NamedTemporaryFile() as packed:
            with zstandard.open(archive) as source, gzip.open(packed.name, "wb", 1) as output:
                shutil.copyfileobj(source, output)
            self._transfer_file(packed.name, f"{folder}/python.tgz")
        if (done := shell(_UNPACK))["rc"] == 9:
            problem = "It has neither Python nor sudo, and the spec's Python is older than 3.9."
            finding = {"code": "no-python", "severity": "error", "problem": problem}
            findings = [finding | {"remedy": "Ask the host's owner to install python3."}]
            return {"failed": True, "msg": problem, "findings": findings}
        return {"changed": True, "failed": done["rc"] != 0, "msg": done["stderr"]}
