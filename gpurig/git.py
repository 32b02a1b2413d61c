"""Runs git."""

import os
import subprocess
from pathlib import Path

_TIME_LIMIT_SECONDS = 3600


def run_git(folder: Path, *arguments: str, given: bytes = b"") -> subprocess.CompletedProcess[str]:
    """Run git without prompts. A missing git or a timeout is returned as a failed process.

    The output is decoded as file names are.
    """
    # Under a git hook, these variables would point git at the user's own repository.
    elsewhere = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    variables = {name: value for name, value in os.environ.items() if name not in elsewhere}
    try:
        done = subprocess.run(
            # This setting of a repository names a program, which git would run.
            ["git", "-c", "core.fsmonitor=", *arguments],
            cwd=folder,
            env=variables | {"GIT_TERMINAL_PROMPT": "0"},
            input=given,
            capture_output=True,
            timeout=_TIME_LIMIT_SECONDS,
        )
    except FileNotFoundError:
        return subprocess.CompletedProcess(arguments, 127, "", "git is not installed.")
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(arguments, 124, "", "It took over an hour.")
    said = done.stderr.decode(errors="replace")
    return subprocess.CompletedProcess(arguments, done.returncode, os.fsdecode(done.stdout), said)
