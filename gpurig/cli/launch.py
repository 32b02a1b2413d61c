"""Hands this process over to a command in an image, for `run`, `shell` and `notebook`."""

import os
import shlex
import signal
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, NoReturn

from gpurig.cli.output import Result, reported, show

if TYPE_CHECKING:
    from gpurig.findings import Finding
    from gpurig.run.docker_client import Process
    from gpurig.run.request import RunOptions


def start(words: Sequence[str], options: "RunOptions", dry: bool) -> None:
    with reported(as_json=False) as result:
        from gpurig.cli.progress import TerminalProgress
        from gpurig.commands.run import plan_run, prepare

        plan = plan_run(words, options)
        if dry:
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
