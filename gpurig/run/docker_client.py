"""Turns a request into a command line for the docker or podman program.

gpurig then becomes that program, so input, signals and the exit status need no relaying.
"""

import csv
import hashlib
import io
import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from gpurig.run.account import User, caller
from gpurig.run.caches import cache_mounts, cache_variables
from gpurig.run.image_facts import ImageFacts
from gpurig.run.request import Request
from gpurig.spec.run_settings import Mount
from gpurig.store.cache import atomic_write, cache_folder, mark_used

# The variables that the client itself heeds. Any other's value is kept out of the process list.
_CLIENTS_OWN = re.compile(
    r"(DOCKER|PODMAN|CONTAINERS?|STORAGE|REGISTRY|LD|GLIBC|GCONV|XDG|SSH|SSL_CERT)_.*"
    r"|GO(DEBUG|GC|MAXPROCS|MEMLIMIT|TRACEBACK)|PATH|HOME|TMPDIR|(?i:.*_proxy)"
)
_WITH_DOTFILES = """
for it in /etc/skel/.[!.]* /etc/skel/*; do
    [ ! -e "$it" ] || [ -e "$HOME/${it##*/}" ] || cp -RP "$it" "$HOME"
done
exec "$@"
"""


@dataclass(frozen=True)
class Process:
    """A program to start, with the variables to add to this process's."""

    arguments: list[str]
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)


def client() -> list[str] | None:
    """Return the command that reaches the same engine as Docker's library, if there is one."""
    if shutil.which("docker"):
        return ["docker"]
    address = os.environ.get("DOCKER_HOST")
    return ["podman", f"--url={address}"] if address and shutil.which("podman") else None


def image_id(program: Sequence[str], tag: str) -> str | None:
    asked = [*program, "image", "inspect", "--format={{.Id}}", "--", tag]
    return (
        subprocess.run(
            asked, stdin=subprocess.DEVNULL, capture_output=True, text=True
        ).stdout.strip()
        or None
    )


def container_process(program: Sequence[str], facts: ImageFacts, request: Request) -> Process:
    user = caller(facts.is_rootless)
    places = [it.place for it in request.mounts]
    has_own_home = not any(map(PurePosixPath(user.home).is_relative_to, places))
    mounts, command = [*_account_mounts(user, facts), *request.mounts], list(request.command)
    flags = [
        "--rm",
        "--pull=never",
        "--interactive",
        "--entrypoint=",
        *["--tty"] * request.has_terminal,
    ]
    # The first process of a container ignores every signal for which it has no handler.
    flags += ["--init"] if not facts.is_podman or shutil.which("catatonit") else []
    flags += [f"--user={user.uid}:{user.gid}", *(f"--group-add={it}" for it in user.groups)]
    flags += [f"--workdir={request.folder}", f"--shm-size={request.shared_memory}"]
    variables = {"HOME": user.home, "USER": user.name}
    if has_own_home:
        mounts += [it for it in cache_mounts(user.home, facts.stack) if it.place not in places]
        variables |= {
            k: v for k, v in cache_variables(user.home).items() if k not in facts.variables
        }
    if has_own_home and user.uid:
        flags.append(f"--tmpfs={user.home}:exec,mode=700,uid={user.uid},gid={user.gid}")
        command = ["sh", "-c", _WITH_DOTFILES, "sh", *command]
    variables |= request.variables
    unseen = {name: it for name, it in variables.items() if not _CLIENTS_OWN.fullmatch(name)}
    flags += [f"--env={it}" if it in unseen else f"--env={it}={variables[it]}" for it in variables]
    flags += [*map(_mount_flag, mounts), *(f"--publish={it}" for it in request.ports)]
    flags += _gpu_flags(str(request.gpus), facts.is_podman)
    return Process([*program, "run", *flags, facts.id, *command], unseen)


def _account_mounts(user: User, facts: ImageFacts) -> Iterator[Mount]:
    texts = {
        "passwd": user.passwd(facts.tables["passwd"]),
        "group": user.group(facts.tables["group"]),
    }
    for name, text in texts.items() if user.uid else ():
        path = cache_folder("builds") / hashlib.sha256(text.encode()).hexdigest()
        if not path.exists():
            with atomic_write(path) as file:
                file.write(text.encode())
        mark_used(path)
        yield Mount(path, f"/etc/{name}", read_only=True)


def _gpu_flags(choice: str, through_cdi: bool) -> list[str]:
    devices = [it.strip() for it in choice.removeprefix("device=").split(",")]
    if choice.lower() == "none":
        # If NVIDIA's runtime is the engine's default, the image's value, "all", would apply.
        return ["--env=NVIDIA_VISIBLE_DEVICES=void"]
    if not through_cdi:
        listed = "all" if choice.lower() == "all" else csv_line(f"device={','.join(devices)}")
        return [f"--gpus={listed}"]
    names = [f"nvidia.com/gpu={it}" for it in devices]
    if shutil.which("docker"):
        return [f"--gpus={csv_line('driver=cdi', 'device=' + ','.join(names))}"]
    return [f"--device={it}" for it in names]


def _mount_flag(it: Mount) -> str:
    options = ["type=bind", f"source={it.source}", f"target={it.place}"]
    return f"--mount={csv_line(*options, *['readonly'] * it.read_only)}"


def csv_line(*fields: str) -> str:
    """The clients read such a flag as a line of CSV, so that a path can hold a comma."""
    csv.writer(line := io.StringIO()).writerow(fields)
    return line.getvalue().removesuffix("\r\n")
