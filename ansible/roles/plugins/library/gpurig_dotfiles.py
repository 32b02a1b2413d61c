#!/usr/bin/python
"""Puts dotfiles into a home folder. Whatever is in their way is renamed, never removed."""

from __future__ import annotations

import base64
import io
import itertools
import os
import pwd
import tarfile
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule


def _back_up(path: Path) -> str:
    names = (f"{path}.before-gpurig{f'.{n}' if n else ''}" for n in itertools.count())
    backup = next(name for name in names if not os.path.lexists(name))
    # A link is moved itself, so the repository that it points into is left alone.
    path.rename(backup)
    return backup


def _install(home: Path, name: str, content: bytes, mode: int) -> list[str]:
    path, backups = home / name, []
    for folder in [home / it for it in reversed(Path(name).parents)][1:]:
        if folder.is_symlink() or (folder.exists() and not folder.is_dir()):
            backups.append(_back_up(folder))
        folder.mkdir(exist_ok=True)
    # Written first, so that a full disk leaves the user's own file in place.
    new = path.with_name(f"{path.name}.gpurig-partial")
    try:
        new.write_bytes(content)
        new.chmod(mode)
        if os.path.lexists(path):
            backups.append(_back_up(path))
        new.rename(path)
    finally:
        new.unlink(missing_ok=True)
    return backups


def main() -> None:
    module = AnsibleModule({"archive": {"required": True}, "user": {}}, supports_check_mode=True)
    if module.params["user"]:
        account = pwd.getpwnam(module.params["user"])
        os.setgroups([])
        os.setgid(account.pw_gid)
        os.setuid(account.pw_uid)
    home, changed, backups = Path(pwd.getpwuid(os.getuid()).pw_dir), False, []
    packed = io.BytesIO(base64.b64decode(module.params["archive"]))
    try:
        with tarfile.open(fileobj=packed, encoding="utf-8") as archive:
            for member in archive:
                stream, path = archive.extractfile(member), home / member.name
                content = stream.read() if stream else b""
                if not (path.is_file() and path.read_bytes() == content):
                    changed = True
                    if not module.check_mode:
                        backups += _install(home, member.name, content, member.mode)
    except OSError as error:
        module.fail_json(msg=str(error))
    problem = f"The earlier dotfiles are kept as {', '.join(backups)}."
    note = {"code": "dotfiles-backed-up", "severity": "note", "problem": problem}
    findings = [dict(note, remedy="Copy from them what you still want.")] if backups else []
    module.exit_json(changed=changed, findings=findings)


if __name__ == "__main__":
    main()
