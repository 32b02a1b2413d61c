#!/usr/bin/python
"""Writes or removes the system's settings for an environment, and updates the loader's cache.

With `copy`, `blockinfile` and `command` this would be many tasks, each a round trip to every host.
An empty text removes the file or the block.
"""

from __future__ import annotations

import re
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.gpurig_blocks import marked, without_block
from ansible.module_utils.gpurig_findings import drift_findings

_ARGUMENTS = {
    **{name: {"type": "dict"} for name in ("files", "blocks", "opening_blocks")},
    # Whether the environment is installed already, so that any change repairs drift.
    "installed": {"type": "bool", "default": False},
}
_LOADER_CACHE = "/etc/ld.so.cache"


def _read(path: str) -> str:
    return Path(path).read_text("utf-8", "surrogateescape") if Path(path).exists() else ""


def _with_block(path: str, block: str, at_top: bool) -> str:
    theirs: str = without_block(_read(path))
    ours: str = marked(block)
    if at_top or not block:
        return ours + theirs
    return re.sub(r"(?<=[^\n])\Z", "\n", theirs) + ours


def _write(module: AnsibleModule, path: str, text: str) -> None:
    new = Path(f"{path}.gpurig-partial")
    try:
        new.write_text(text, "utf-8", "surrogateescape")
        existed = Path(path).exists()
        module.atomic_move(str(new), str(Path(path).resolve()))
        if not existed:
            Path(path).chmod(0o644)
    finally:
        new.unlink(missing_ok=True)


def main() -> None:
    module = AnsibleModule(_ARGUMENTS, supports_check_mode=True)
    texts = dict(module.params["files"])
    for kind, at_top in (("blocks", False), ("opening_blocks", True)):
        texts.update(
            {it: _with_block(it, text, at_top) for it, text in module.params[kind].items()}
        )
    changes = {path: text for path, text in texts.items() if _read(path) != text}
    drift = [
        f"{path} {'was changed' if Path(path).exists() else 'is missing'}"
        for path in (changes if module.params["installed"] else ())
    ]
    if module.check_mode:
        module.exit_json(changed=bool(changes), drift=drift, findings=drift_findings(drift))
    try:
        for path, text in changes.items():
            if text or path not in module.params["files"]:
                _write(module, path, text)
            else:
                Path(path).unlink()
    except OSError as error:
        module.fail_json(msg=str(error))
    # ldconfig always runs, since a killed run would lose a handler. -X stops it from making links
    # in the toolkit.
    before = _read(_LOADER_CACHE)
    module.run_command(["/sbin/ldconfig", "-X"], check_rc=True)
    module.exit_json(changed=bool(changes) or _read(_LOADER_CACHE) != before, drift=drift)


if __name__ == "__main__":
    main()
