"""Where the `gpurig` program starts. It imports no more than the command needs."""

import gc
import os
import signal
import sys


def main() -> None:
    # Imports make many objects that stay. Searching them for cycles is a sixth of a short command.
    gc.set_threshold(100_000)
    _skip_ssh_library()
    try:
        try:
            _run()
        finally:
            gc.freeze()  # Python would search them once more as it exits.
            print(end="", flush=True)  # Unlike sys.stdout.flush(), works with stdout closed.
    except BrokenPipeError:
        # The reader has gone, as with `| head`. Python flushes again at exit, so discard the rest.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(128 + signal.SIGPIPE)


def _skip_ssh_library() -> None:
    """Docker's library imports paramiko if it can, which doubles the time of a short build.

    Only an engine with an ssh:// address needs it, which DOCKER_HOST or a context can give.
    """
    settings = os.environ.get("DOCKER_CONFIG") or os.path.expanduser("~/.docker")
    has_contexts = os.path.isdir(f"{settings}/contexts")
    if not has_contexts and not os.environ.get("DOCKER_HOST", "").startswith("ssh:"):
        sys.modules.setdefault("paramiko", None)  # type: ignore[arg-type]


def _has_invoke_settings() -> bool:
    """Invoke's variables and files can ask for a dry run."""
    stems = ("/etc/invoke", os.path.expanduser("~/.invoke"))
    files = (f"{stem}.{ending}" for stem in stems for ending in ("yaml", "yml", "json", "py"))
    return any(it.startswith("INVOKE_") for it in os.environ) or any(map(os.path.exists, files))


def _run() -> None:
    name, *words = sys.argv[1:] or [""]
    # With no flags there is nothing for Invoke to parse, and loading it would delay every command.
    if name == "run" and words and not words[0].startswith("-") and not _has_invoke_settings():
        from gpurig.cli.launch import start
        from gpurig.run.request import RunOptions

        start(words, RunOptions(), dry=False)
    else:
        from gpurig.cli.program import run_tasks

        run_tasks()
