"""Runs the command line in a fork of a process that has already imported gpurig.

Imports are most of a short command's time. A fork skips them, and is still a process of its own,
with its own variables, folder, signals and standard streams.
"""

import multiprocessing
import os
import sys
import tempfile
from pathlib import Path
from subprocess import CompletedProcess

import gpurig

# These run in other interpreters, or are loaded only on request.
_NOT_PRELOADED = {"probe", "scripts", "_legacy", "aws", "__main__"}


def _modules():
    top = Path(gpurig.__file__).parent
    for path in sorted(top.rglob("*.py")):
        parts = path.relative_to(top.parent).with_suffix("").parts
        if _NOT_PRELOADED.isdisjoint(parts):
            yield ".".join(parts).removesuffix(".__init__")


_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["pytest", *_modules()])


def run_forked(arguments, env, input, cwd, timeout):
    """Like `subprocess.run(["gpurig", *arguments])`, with the output captured as text."""
    with tempfile.TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("stdin", "stdout", "stderr")]
        streams[0].write_text(input, encoding="utf-8")
        process = _FORKS.Process(target=_command, args=(arguments, env, cwd or Path.cwd(), streams))
        process.start()
        try:
            process.join(timeout)
            assert process.exitcode is not None, f"{arguments} did not end"
        finally:
            process.kill()
        printed = (path.read_text(encoding="utf-8", errors="replace") for path in streams[1:])
        return CompletedProcess(arguments, process.exitcode, *printed)


def _command(arguments, env, cwd, streams):
    from gpurig.cli.program import main

    for number, path in enumerate(streams):
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND if number else os.O_RDONLY
        os.dup2(os.open(path, flags), number)
    sys.stdin = os.fdopen(0, encoding="utf-8")  # multiprocessing has replaced it.
    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    sys.argv = ["gpurig", *arguments]
    main()
