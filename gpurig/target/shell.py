"""Prepares a container for a shell: its mounts, its shared memory and the user's account."""

import getpass
import io
import os
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from docker.errors import NotFound
from docker.models.containers import Container
from docker.types import Mount

from gpurig.findings import BadInput
from gpurig.image.engine import Engine
from gpurig.image.entries import Entry, directory, file, open_tar, read_tar
from gpurig.image.tars import tar_chunks

WORKSPACE = "/workspace"
_SIZE = re.compile(r"([1-9][0-9]{0,14}) *([kmgt])(?:i?b)?", re.IGNORECASE)


@dataclass(frozen=True)
class User:
    name: str
    home: str
    uid: int
    gid: int
    groups: list[str]


def bind_mounts(mounts: Sequence[str]) -> dict[str, Mount]:
    """Return the current folder's mount and those of --mount, by their place in the container."""
    return {bind["Target"]: bind for bind in [_bind(Path.cwd(), WORKSPACE), *map(_mount, mounts)]}


def shared_memory_bytes(text: str | None) -> int:
    """Read --shm-size. The default is half of the machine's memory, as on Linux itself."""
    if text is None:
        # Docker's default of 64 MB crashes data loaders. The size is a limit, and reserves nothing.
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
    if not (size := _SIZE.fullmatch(text.strip())):
        raise BadInput.of("bad-flag", f"--shm-size {text!r} is not a size.", "Write it like 8g.")
    return int(size[1]) << 10 * (1 + "kmgt".index(size[2].lower()))


def caller(engine: Engine) -> User:
    """Return the account that the calling user should have inside a container."""
    if "name=rootless" in engine.client.info().get("SecurityOptions", ()):
        return User("root", "/root", 0, 0, [])  # A rootless engine maps root to the caller.
    uid, groups = os.getuid(), [str(group) for group in os.getgroups()]
    name, home = (_user_name(), f"/home/{_user_name()}") if uid else ("root", "/root")
    return User(name, home, uid, os.getgid(), groups)


def add_account(container: Container, user: User, mounted: Collection[str]) -> None:
    """Give the user a name and a home with the dotfiles, since many programs fail without them.

    Nothing is written under the `mounted` places, which are the user's real folders.
    """
    entries = [it for it in _account_files(container, user) if not _is_mounted(it.path, mounted)]
    container.put_archive("/", tar_chunks(entries, add_parents=False))


def _mount(text: str) -> Mount:
    """Read FOLDER[:PLACE][:ro]. Without a place, the folder has the same path as on the host."""
    source, place, read_only = text, None, False
    if not Path(os.path.expanduser(text)).exists():
        read_only = text.endswith(":ro")
        source, separator, rest = re.sub(r":r[ow]$", "", text).partition(":/")
        place = posixpath.normpath(f"/{rest}") if separator else None
    path = Path(os.path.abspath(os.path.expanduser(source)))
    if not source or not path.exists():
        remedy = "Give FOLDER, FOLDER:/place or FOLDER:/place:ro."
        raise BadInput.of("bad-flag", f"--mount {text!r}: {path} does not exist.", remedy)
    return _bind(path, place or str(path), read_only)


def _bind(source: Path, place: str, read_only: bool = False) -> Mount:
    return Mount(place, str(source), type="bind", read_only=read_only)


def _is_mounted(path: str, places: Iterable[str]) -> bool:
    return any(Path("/", path).is_relative_to(place) for place in places)


def _user_name() -> str:
    with suppress(KeyError, OSError):
        if (
            re.fullmatch(r"[A-Za-z_][\w.@-]*", name := getpass.getuser(), re.ASCII)
            and name != "root"
        ):
            return name
    return "user"


def _account_files(container: Container, user: User) -> Iterator[Entry]:
    name, home, uid, gid = user.name, user.home, user.uid, user.gid
    [users], [known_groups] = (_copy_out(container, f"/etc/{it}") for it in ("passwd", "group"))
    line = f"{name}:x:{uid}:{gid}::{home}:/bin/bash\n"
    yield file("etc/passwd", line.encode() + users.open().read())
    names = {str(group): f"group{group}" for group in user.groups} | {str(gid): name}
    added = "".join(f"{group_name}:x:{group}:\n" for group, group_name in names.items())
    yield file("etc/group", known_groups.open().read() + added.encode())
    skeleton = [directory("skel")]
    with suppress(NotFound):
        skeleton = _copy_out(container, "/etc/skel")
    for entry in skeleton:
        yield replace(entry, path=home[1:] + entry.path.removeprefix("skel"), uid=uid, gid=gid)


def _copy_out(container: Container, path: str) -> list[Entry]:
    chunks, _ = container.get_archive(path)
    return list(read_tar(open_tar(io.BytesIO(b"".join(chunks)))))
