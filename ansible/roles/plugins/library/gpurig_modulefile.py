#!/usr/bin/python
"""Writes an environment's file for Environment Modules, or with no text removes it."""

from __future__ import annotations

import json
import os
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.gpurig_files import (
    make_folders,
    read_record,
    remove_empty_folders,
    state_folder,
)
from ansible.module_utils.gpurig_findings import finding

_ARGUMENTS = {
    "prefix": {"required": True},
    "folder": {"type": "path", "required": True},
    "text": {"default": ""},
}


def main() -> None:
    module = AnsibleModule(_ARGUMENTS, supports_check_mode=True)
    os.umask(0o022)
    prefix, text = module.params["prefix"], module.params["text"]
    record = Path(state_folder(prefix), "modulefile.json")
    made = read_record(record)
    wanted = Path(module.params["folder"], "gpurig", Path(prefix).name)
    path = wanted if text else Path(made.get("path", wanted))
    head, found = f"#%Module\n# Written by gpurig for {prefix}\n", ""
    if path.exists():
        found = path.read_text("utf-8", "replace")
    if found and not found.startswith(head):
        problem = f"{path} belongs to another environment, so this one has no module."
        remedy = "Give the prefix another last part."
        warning = finding("module-name-taken", "warning", problem, remedy)
        module.exit_json(changed=False, findings=[warning] if text else [])
    changed = found != (text and head + text)
    try:
        if text and changed and not module.check_mode:
            folders = [*made.get("folders", []), *make_folders(path.parent)]
            record.write_text(json.dumps({"path": str(path), "folders": folders}))
            path.write_text(head + text, "utf-8")
        elif not text and not module.check_mode:
            path.unlink(missing_ok=True)
            remove_empty_folders([str(path.parent), *made.get("folders", [])])
            record.unlink(missing_ok=True)
    except OSError as error:
        module.fail_json(msg=str(error))
    module.exit_json(changed=changed)


if __name__ == "__main__":
    main()
