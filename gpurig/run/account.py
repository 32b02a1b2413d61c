"""Gives the calling user a name in a container, since many programs fail without one."""

import getpass
import os
import re
from contextlib import suppress
from dataclasses import dataclass


@dataclass(frozen=True)
class User:
    name: str
    home: str
    uid: int
    gid: int
    groups: list[str]

    def passwd(self, known: str) -> str:
        return f"{self.name}:x:{self.uid}:{self.gid}::{self.home}:/bin/bash\n{known}"

    def group(self, known: str) -> str:
        names = {it: f"group{it}" for it in self.groups} | {str(self.gid): self.name}
        return known + "".join(f"{name}:x:{number}:\n" for number, name in names.items())


def caller(is_rootless: bool) -> User:
    """A rootless engine maps the container's root to the caller."""
    if is_rootless or not os.getuid():
        return User("root", "/root", 0, 0, [])
    name = _user_name()
    return User(name, f"/home/{name}", os.getuid(), os.getgid(), list(map(str, os.getgroups())))


def _user_name() -> str:
    with suppress(KeyError, OSError):
        name = getpass.getuser()
        if re.fullmatch(r"[A-Za-z_][\w.@-]*", name, re.ASCII) and name != "root":
            return name
    return "user"
