"""The flags and the output of `gpurig run`, and what `shell` and `notebook` share with it."""

import os
import shlex
import signal
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, NoReturn

from invoke import Context, task

from gpurig.cli import flags
from gpurig.cli.output import Result, reported, show

if TYPE_CHECKING:
    from gpurig.findings import Finding
    from gpurig.run.docker_client import Process
    from gpurig.run.request import RunOptions

REPEATED = ["mount", "env", "env_file", "port"]
HELP = {
    "spec": flags.NEAREST_SPEC,
    "mount": "FOLDER, FOLDER:/place or FOLDER:/place:ro. Can be repeated.",
    "gpus": "all, none, or a list such as 0,2. Default: CUDA_VISIBLE_DEVICES, or all if any.",
    "shm_size": "Shared memory, as in 8g. Default: half of this machine's memory.",
    "env": "NAME=VALUE, or NAME to pass on its value. Can be repeated.",
    "env_file": "A file of NAME=VALUE lines. Can be repeated.",
    "port": "6006, 7000:6006, or for other machines too 0.0.0.0:7000:6006. Can be repeated.",
    "locked": "Refuse a lock that is missing or out of date.",
    "trust": "Agree to what the spec's run section takes from outside the project.",
}
IMAGE_HELP = {"image": "Use this tag or .sif file as it is, and no spec unless --spec names one."}


@task(auto_shortflags=False, iterable=REPEATED, help=HELP | IMAGE_HELP)
def run(
    context: Context,
    image: str | None = None,
    spec: str | None = None,
    mount: list[str] | None = None,
    gpus: str | None = None,
    shm_size: str | None = None,
    env: list[str] | None = None,
    env_file: list[str] | None = None,
    port: list[str] | None = None,
    locked: bool = False,
    trust: bool = False,
) -> None:
    """Run a command in the project's image, as yourself. It builds first if the spec changed."""
    from gpurig.run.request import RunOptions

    lists = (env or (), env_file or (), port or ())
    options = RunOptions(image, spec, mount or (), gpus, shm_size, *lists, locked, trust)
    start(context, flags.words(), options)


def start(context: Context, words: Sequence[str], options: "RunOptions") -> None:
    with reported(as_json=False) as result:
        from gpurig.cli.progress import TerminalProgress
        from gpurig.commands.run import plan_run, prepare

        plan = plan_run(words, options)
        if context.config.run.dry:
            result.lines.append(f"Would run {shlex.join(plan.request.command)} in {plan.image}.")
            return
        become(*prepare(plan, agrees, TerminalProgress()))


def agrees(question: str) -> bool:
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    print(f"{question}\nAllow this from now on? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def become(process: "Process", findings: list["Finding"]) -> NoReturn:
    show(Result(findings), as_json=False, ok=True)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, which a program inherits.
    os.execvpe(process.arguments[0], process.arguments, os.environ | dict(process.variables))
