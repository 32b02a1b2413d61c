"""Runs a module of the probe in a process of its own, since a driver call can hang or crash."""

import json
import os
import subprocess
import sys
import tempfile
from typing import Any, Dict, List, NamedTuple, Optional

# Starts each line of facts, to set it apart from whatever the libraries print.
MARK = "gpurig-fact "
# Where the child imports gpurig from: a folder, or the zip file that gpurig sends to a target.
_ROOT = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))


class ChildOutput(NamedTuple):
    # The facts of each of the child's calls to `say`, in order.
    reports: List[Dict[str, Any]]
    # How the child hung or crashed, or None if it exited with status 0.
    stopped: Optional[str]


def say(**facts: Any) -> None:
    """Report facts to the parent process, as one line of JSON on standard output.

    The line is flushed at once, so that it survives a crash in the next step.
    """
    print("\n" + MARK + json.dumps(facts), flush=True)


def facts_in(output: str) -> List[Dict[str, Any]]:
    """Return the facts that `say` wrote into a process's output, except for a line cut short."""
    lines = (line for line in output.splitlines() if line.startswith(MARK) and line.endswith("}"))
    return [json.loads(line[len(MARK) :]) for line in lines]


def run_in_child(
    module: str, arguments: List[str], seconds: float, **variables: str
) -> ChildOutput:
    """Run `gpurig.probe.<module>` for at most `seconds`, with extra environment variables."""
    start = f"import runpy, sys; sys.path[0] = {_ROOT!r}; "
    start += f"runpy.run_module('gpurig.probe.{module}', run_name='__main__')"
    # The output goes to a file, because a process stuck in the driver would hold a pipe open.
    with tempfile.TemporaryFile() as output:
        child = subprocess.Popen(
            [sys.executable, "-B", "-c", start, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=dict(os.environ, **variables),
        )
        try:
            status: Optional[int] = child.wait(seconds)
        except subprocess.TimeoutExpired:
            status = None
        finally:
            child.kill()
        output.seek(0)
        text = output.read().decode(errors="replace")
    if status == 0:
        return ChildOutput(facts_in(text), None)
    if status is None:
        return ChildOutput(facts_in(text), f"hung, and was stopped after {seconds:g} s")
    last = [line for line in text.splitlines() if line and not line.startswith(MARK)][-1:]
    return ChildOutput(facts_in(text), " ".join([f"crashed with status {status}.", *last]))
