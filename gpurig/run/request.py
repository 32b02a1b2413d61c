"""What to run and with what, from the flags, the spec's `run` section and the current folder."""

import io
import os
import posixpath
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from gpurig.findings import BadInput
from gpurig.layers.environment import PROJECT
from gpurig.paths import user_path
from gpurig.spec import run_settings
from gpurig.spec.local_paths import listed_paths
from gpurig.spec.project import Project
from gpurig.spec.run_settings import Mount, Port, RunSettings
from gpurig.spec.values import BadValue
from gpurig.text import decode

WORKSPACE = "/workspace"
_SIZE = re.compile(r"([1-9][0-9]{0,14}) *([kmgt])(?:i?b)?", re.IGNORECASE)
_Value = TypeVar("_Value")


@dataclass(frozen=True)
class RunOptions:
    """The flags that `run`, `shell` and `notebook` share, as they were typed."""

    image: str | None = None
    spec: str | None = None
    mounts: Sequence[str] = ()
    gpus: str | None = None
    shm_size: str | None = None
    env: Sequence[str] = ()
    env_files: Sequence[str] = ()
    ports: Sequence[str] = ()
    locked: bool = False
    trust: bool = False


@dataclass(frozen=True)
class Request:
    command: Sequence[str]
    folder: str  # The working folder, within the container.
    mounts: Sequence[Mount]
    ports: Sequence[Port]
    # None lets gpurig pass in all GPUs if it can.
    gpus: str | None
    shared_memory: int
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)
    has_terminal: bool = False


def request_for(words: Sequence[str], options: RunOptions, project: Project | None) -> Request:
    """A flag outranks the spec's `run` section."""
    usual = project.run if project else RunSettings()
    here = Path.cwd()
    top = project.spec_path.parent.resolve() if project else here
    top = top if here.is_relative_to(top) else here
    given = _flags("--mount", options.mounts, lambda it: run_settings.mount(it, here))
    mounts = [Mount(top, WORKSPACE), *live_files(project), *usual.mounts, *given]
    for it in (it for it in mounts if not it.source.exists()):
        problem = f"{it.source} does not exist, so it cannot be mounted."
        raise BadInput.of("bad-flag", problem, "Make it, or correct --mount or the spec's run.")
    ports = [*usual.ports, *_flags("--port", options.ports, run_settings.port)]
    gpus, order = (options.gpus, {}) if options.gpus else _visible_devices()
    return Request(
        _command(words, usual),
        posixpath.normpath(f"{WORKSPACE}/{here.relative_to(top)}"),
        list({it.place: it for it in mounts}.values()),
        list({it.inside: it for it in ports}.values()),
        gpus,
        shared_memory_bytes(options.shm_size),
        order | _variables(options, usual),
        sys.stdin.isatty() and sys.stdout.isatty(),
    )


def _command(words: Sequence[str], usual: RunSettings) -> list[str]:
    """A named command is bash's, and further words follow its last line as arguments."""
    if words[0] not in usual.commands:
        return list(words)
    return ["bash", "-c", usual.commands[words[0]].rstrip() + ' "$@"' * bool(words[1:]), *words]


def live_files(project: Project | None) -> Iterator[Mount]:
    """Cover the image's copies of the project with the project itself, so an edit needs no build.

    Nothing outside the spec's folder is covered, since that would let the container write there.
    """
    for path, place in listed_paths(project) if project else ():
        if project and not path.is_symlink() and path.is_relative_to(project.folder):
            yield Mount(path, posixpath.normpath(f"{PROJECT}/{place}"))


def _variables(options: RunOptions, usual: RunSettings) -> dict[str, str]:
    given = dict(_flags("--env", options.env, run_settings.variable))
    for name in (name for name, it in given.items() if it is None and name not in os.environ):
        problem = f"--env {name}: that variable is not set here."
        raise BadInput.of("bad-flag", problem, f"Export it, or write {name}=VALUE.")
    from_files = {name: it for path in options.env_files for name, it in _env_file(path).items()}
    wanted = {**usual.env, **from_files, **given}
    found = {name: os.environ.get(name) if it is None else it for name, it in wanted.items()}
    return {name: it for name, it in found.items() if it is not None}


def _env_file(typed: str) -> dict[str, str | None]:
    from dotenv.parser import parse_stream  # Seldom needed, and `run` must start quickly.

    try:
        bindings = list(parse_stream(io.StringIO(decode(user_path(typed).read_bytes()))))
    except OSError as error:
        problem = f"--env-file {typed}: {error.strerror}."
        raise BadInput.of("bad-flag", problem, "Name a readable file.") from None
    for it in (it for it in bindings if it.error or "=" in (it.key or "")):
        line = it.original.line + re.split(r"\S", it.original.string)[0].count("\n")
        problem = f"--env-file {typed}: line {line} is not NAME=VALUE."
        raise BadInput.of("bad-flag", problem, "Close its quotes, or start it with #.")
    return {it.key: it.value for it in bindings if it.key}


def _visible_devices() -> tuple[str | None, dict[str, str]]:
    """Return the GPUs that CUDA_VISIBLE_DEVICES chooses, and the variable that keeps their order.

    An engine numbers the cards that it passes in from 0, in the order of the machine.
    """
    if (chosen := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return None, {}
    names = [it.strip() for it in chosen.split(",") if it.strip()]
    if not names or names[0] in ("-1", "NoDevFiles"):
        return "none", {}
    ranks = sorted(names, key=lambda it: it.zfill(4))
    inside = [str(ranks.index(it)) if it.isdigit() else it for it in names]
    return ",".join(names), {"CUDA_VISIBLE_DEVICES": ",".join(inside)}


def shared_memory_bytes(text: str | None) -> int:
    """Read --shm-size. The default is half of the machine's memory, as on Linux itself."""
    if text is None:
        # Docker's default of 64 MB crashes data loaders. The size is a limit, and reserves nothing.
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
    if not (size := _SIZE.fullmatch(text.strip())):
        raise BadInput.of("bad-flag", f"--shm-size {text!r} is not a size.", "Write it like 8g.")
    return int(size[1]) << 10 * (1 + "kmgt".index(size[2].lower()))


def _flags(flag: str, texts: Sequence[str], read: Callable[[str], _Value]) -> list[_Value]:
    try:
        return list(map(read, texts))
    except BadValue as error:
        raise BadInput.of("bad-flag", f"{flag}: {error.problem}", error.remedy) from None
