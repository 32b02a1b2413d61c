#!/usr/bin/python
"""Writes the system's settings for an environment, and brings the loader's cache up to date.

With `copy`, `blockinfile` and `command` this would be five tasks, each a round trip to every host.
"""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

_OUR_BLOCK = re.compile(r"(?ms)^# BEGIN gpurig$.*?^# END gpurig$\n?")
_LOADER_CACHE = Path("/etc/ld.so.cache")


def _read(path: str) -> str:
    return Path(path).read_text("utf-8", "surrogateescape") if Path(path).exists() else ""


def _with_block(path: str, block: str, at_top: bool) -> str:
    theirs, ours = _OUR_BLOCK.sub("", _read(path)), f"# BEGIN gpurig\n{block}# END gpurig\n"
    if at_top:
        return ours + theirs
    return theirs + ("\n" if theirs[-1:] not in ("", "\n") else "") + ours


def _write(module: Any, path: str, text: str) -> None:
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
    arguments = {name: {"type": "dict"} for name in ("files", "blocks", "opening_blocks")}
    module = AnsibleModule(arguments, supports_check_mode=True)
    texts = dict(module.params["files"])
    for kind, at_top in (("blocks", False), ("opening_blocks", True)):
        texts.update(
            {it: _with_block(it, text, at_top) for it, text in module.params[kind].items()}
        )
    changes = {path: text for path, text in texts.items() if _read(path) != text}
    if module.check_mode:
        module.exit_json(changed=bool(changes))
    try:
        for path, text in changes.items():
            _write(module, path, text)
    except OSError as error:
        module.fail_json(msg=str(error))
    # ldconfig always runs, since a killed run would lose a handler. -X stops it from making links
    # in the toolkit.
    before = _read(str(_LOADER_CACHE))
    module.run_command(["/sbin/ldconfig", "-X"], check_rc=True)
    module.exit_json(changed=bool(changes) or _read(str(_LOADER_CACHE)) != before)


if __name__ == "__main__":
    main()
