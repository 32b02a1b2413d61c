#!/usr/bin/python
"""Puts dotfiles into a home folder, or takes them out again.

Whatever is in their way is renamed, never removed. A record in the home folder says how to undo it.
"""

from __future__ import annotations

import base64
import hashlib
import io
import itertools
import json
import os
import pwd
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.gpurig_files import read_record, remove_empty_folders, sha256_of
from ansible.module_utils.gpurig_findings import finding, listed

_ARGUMENTS = {
    # A tar in base64. Without it, the dotfiles are taken out.
    "archive": {},
    "user": {},
    "prefix": {"default": "/opt/gpurig"},
}


class Home:
    def __init__(self, folder: Path) -> None:
        self._folder, self._record = folder, folder / ".gpurig-dotfiles.json"
        record = read_record(self._record)
        # The environments that gave this home dotfiles. They stay until the last one goes.
        self.prefixes: list[str] = record.get("prefixes", [])
        # These three name paths within the home folder.
        self._hashes: dict[str, str] = record.get("hashes", {})
        self._backups: dict[str, str] = record.get("backups", {})
        self._folders: list[str] = record.get("folders", [])
        self.new_backups: list[str] = []

    def has(self, name: str, content: bytes) -> bool:
        path = self._folder / name
        return path.is_file() and path.read_bytes() == content

    def install(self, name: str, content: bytes, mode: int) -> None:
        for parent in map(str, list(reversed(Path(name).parents))[1:]):
            folder = self._folder / parent
            if folder.is_symlink() or (folder.exists() and not folder.is_dir()):
                self._back_up(parent)
            if not folder.exists():
                folder.mkdir()
                self._folders.append(parent)
        # Written first, so that a full disk leaves the user's own file in place.
        path, new = self._folder / name, self._folder / f"{name}.gpurig-partial"
        try:
            new.write_bytes(content)
            new.chmod(mode)
            if os.path.lexists(path) and not self._is_ours(name):
                self._back_up(name)
            new.rename(path)
        finally:
            new.unlink(missing_ok=True)
        self._hashes[name] = hashlib.sha256(content).hexdigest()

    def save(self, prefixes: set[str]) -> None:
        record = {"hashes": self._hashes, "backups": self._backups, "folders": self._folders}
        if self._hashes or self._backups:
            self._record.write_text(json.dumps(dict(record, prefixes=sorted(prefixes))))

    def restore(self) -> list[str]:
        """Puts back what the dotfiles replaced, and returns the paths that the user has changed."""
        for name in filter(self._is_ours, self._hashes):
            (self._folder / name).unlink()
        remove_empty_folders(str(self._folder / name) for name in self._folders)
        paths = (self._folder / name for name in sorted({*self._hashes, *self._backups}))
        theirs = [str(path) for path in paths if os.path.lexists(path)]
        for name, backup in self._backups.items():
            if os.path.lexists(self._folder / backup) and not os.path.lexists(self._folder / name):
                (self._folder / backup).rename(self._folder / name)
        self._record.unlink()
        return theirs

    def _is_ours(self, name: str) -> bool:
        path = self._folder / name
        # Behind a link lies the user's own repository, even if its file is the same as ours.
        is_plain = path.is_file() and path.resolve() == self._folder.resolve() / name
        return is_plain and sha256_of(str(path)) == self._hashes.get(name)

    def _back_up(self, name: str) -> None:
        names = (f"{name}.before-gpurig{f'.{n}' if n else ''}" for n in itertools.count())
        backup = next(it for it in names if not os.path.lexists(self._folder / it))
        # A link is moved itself, so the repository that it points into is left alone.
        (self._folder / name).rename(self._folder / backup)
        self._backups.setdefault(name, backup)
        self.new_backups.append(str(self._folder / backup))


def _install(module: AnsibleModule, home: Home) -> dict[str, Any]:
    packed, changed = io.BytesIO(base64.b64decode(module.params["archive"])), False
    try:
        with tarfile.open(fileobj=packed, encoding="utf-8") as archive:
            for member in archive:
                stream = archive.extractfile(member)
                content = stream.read() if stream else b""
                if not home.has(member.name, content):
                    changed = True
                    if not module.check_mode:
                        home.install(member.name, content, member.mode)
    finally:
        if not module.check_mode and (changed or module.params["prefix"] not in home.prefixes):
            home.save({*home.prefixes, module.params["prefix"]})
    problem = f"The earlier dotfiles are kept as {', '.join(home.new_backups)}."
    note = finding("dotfiles-backed-up", "note", problem, "Copy from them what you still want.")
    return {"changed": changed, "findings": [note] if home.new_backups else []}


def _uninstall(module: AnsibleModule, home: Home) -> dict[str, Any]:
    prefix, theirs = module.params["prefix"], []
    if prefix in home.prefixes and not module.check_mode:
        if others := set(home.prefixes) - {prefix}:
            home.save(others)
        else:
            theirs = home.restore()
    problem = f"These dotfiles were changed by hand, and so they stay: {listed(theirs)}."
    note = finding("files-kept", "note", problem, "What they replaced ends in .before-gpurig.")
    return {"changed": prefix in home.prefixes, "findings": [note] if theirs else []}


@contextmanager
def _acting_as(account: pwd.struct_passwd) -> Iterator[None]:
    """Takes another user's rights for a while. Ansible needs root's again to write its answer."""
    user, group = os.geteuid(), os.getegid()
    if account.pw_uid != user:
        os.setgroups([])
        os.setegid(account.pw_gid)
        os.seteuid(account.pw_uid)
    try:
        yield
    finally:
        os.seteuid(user)
        os.setegid(group)


def main() -> None:
    module = AnsibleModule(_ARGUMENTS, supports_check_mode=True)
    name = module.params["user"]
    account = pwd.getpwnam(name) if name else pwd.getpwuid(os.getuid())
    step = _uninstall if module.params["archive"] is None else _install
    try:
        with _acting_as(account):
            result = step(module, Home(Path(account.pw_dir)))
    except OSError as error:
        module.fail_json(msg=str(error))
    module.exit_json(**result)


if __name__ == "__main__":
    main()
