"""Opens an image as the calling user, with their folders and GPUs."""

import getpass
import io
import os
import posixpath
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from docker.errors import NotFound
from docker.models.containers import Container
from docker.types import Mount

from gpurig.findings import BadInput, ToolFailed
from gpurig.image.engine import Engine, engine_errors
from gpurig.image.entries import Entry, directory, file, open_tar, read_tar
from gpurig.image.tars import tar_chunks
from gpurig.progress import Progress
from gpurig.target.gpus import ALL, NONE, gpu_options, gpu_refusal

WORKSPACE = "/workspace"
_SIZE = re.compile(r"([1-9][0-9]{0,14}) *([kmgt])(?:i?b)?", re.IGNORECASE)


def open_shell(
    tag: str,
    progress: Progress,
    mounts: Sequence[str] = (),
    gpus: str | None = None,
    shm_size: str | None = None,
    command: str | None = None,
) -> int:
    """Return the exit status of the shell."""
    binds = {bind["Target"]: bind for bind in [_bind(Path.cwd(), WORKSPACE), *map(_mount, mounts)]}
    shared_memory = _shared_memory_bytes(shm_size)
    gpu_options(gpus or ALL)  # Refuses a bad choice before anything starts.
    engine = Engine()
    if not shutil.which("docker"):
        remedy = "Install it: `sudo apt-get install docker.io` on Debian or Ubuntu."
        raise ToolFailed.of("no-engine", "`gpurig shell` needs the docker command.", remedy)
    engine.require(tag)

    with engine_errors(f"starting {tag}"):
        options = gpu_options(_available_gpus(engine, tag, gpus, progress))
        uid, gid, groups = _identity(engine)
        name, home = (_user_name(), f"/home/{_user_name()}") if uid else ("root", "/root")
        terminal = sys.stdin.isatty() and sys.stdout.isatty()
        variables = {"HOME": home, "USER": name} | options.pop("environment", {})
        with engine.container(
            tag,
            ["bash"] if command is None else ["bash", "-c", command],
            user=f"{uid}:{gid}",
            group_add=groups,
            environment=variables,
            working_dir=WORKSPACE,
            mounts=list(binds.values()),
            shm_size=shared_memory,
            stdin_open=True,
            tty=terminal,
            **options,
        ) as container:
            if uid:
                account = _account(container, name, home, uid, gid, groups)
                # A folder mounted over the home is the user's own, and must not be written to.
                outside = [entry for entry in account if not _is_mounted(entry.path, binds)]
                container.put_archive("/", tar_chunks(outside, add_parents=False))
            attach = ["docker", "start", "--attach", "--interactive", str(container.id)]
            return subprocess.run(attach).returncode


def _available_gpus(engine: Engine, tag: str, choice: str | None, progress: Progress) -> str:
    refusal = None if (choice or "").lower() == NONE else gpu_refusal(engine, tag, choice or ALL)
    if refusal is None:
        return choice or ALL
    if choice:
        remedy = "Install the NVIDIA driver and container toolkit, or use --gpus none."
        raise ToolFailed.of("container-runtime-missing", f"{refusal}.", remedy)
    progress.say(f"Opening the shell without a GPU: {refusal}")
    return NONE


def _mount(typed: str) -> Mount:
    """FOLDER[:PLACE][:ro]. Without a place, the folder keeps its own path."""
    source, place, read_only = typed, None, False
    if not Path(os.path.expanduser(typed)).exists():
        read_only = typed.endswith(":ro")
        source, separator, rest = re.sub(r":r[ow]$", "", typed).partition(":/")
        place = posixpath.normpath(f"/{rest}") if separator else None
    path = Path(os.path.abspath(os.path.expanduser(source)))
    if not source or not path.exists():
        remedy = "Give FOLDER, FOLDER:/place or FOLDER:/place:ro."
        raise BadInput.of("bad-flag", f"--mount {typed!r}: {path} does not exist.", remedy)
    return _bind(path, place or str(path), read_only)


def _bind(source: Path, place: str, read_only: bool = False) -> Mount:
    return Mount(place, str(source), type="bind", read_only=read_only)


def _is_mounted(path: str, places: Iterable[str]) -> bool:
    return any(Path("/", path).is_relative_to(place) for place in places)


def _shared_memory_bytes(typed: str | None) -> int:
    if typed is None:
        # Docker's 64 MB kills data loaders. This is only a ceiling, and the one that Linux uses.
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
    if not (size := _SIZE.fullmatch(typed.strip())):
        raise BadInput.of("bad-flag", f"--shm-size {typed!r} is not a size.", "Write it like 8g.")
    return int(size[1]) << 10 * (1 + "kmgt".index(size[2].lower()))


def _identity(engine: Engine) -> tuple[int, int, list[str]]:
    if "name=rootless" in engine.client.info().get("SecurityOptions", ()):
        return 0, 0, []  # A rootless engine maps the container's root to the caller.
    return os.getuid(), os.getgid(), [str(group) for group in os.getgroups()]


def _user_name() -> str:
    with suppress(KeyError, OSError):
        if (
            re.fullmatch(r"[A-Za-z_][\w.@-]*", name := getpass.getuser(), re.ASCII)
            and name != "root"
        ):
            return name
    return "user"


def _account(
    container: Container, name: str, home: str, uid: int, gid: int, groups: Sequence[str]
) -> Iterator[Entry]:
    """A name and a home with the dotfiles: many programs fail without them."""
    [users], [known_groups] = (_copy_out(container, f"/etc/{it}") for it in ("passwd", "group"))
    line = f"{name}:x:{uid}:{gid}::{home}:/bin/bash\n"
    yield file("etc/passwd", line.encode() + users.open().read())
    names = {str(group): f"group{group}" for group in groups} | {str(gid): name}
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
