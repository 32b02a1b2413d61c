"""Where the `gpurig` program starts. It imports no more than the command needs."""

import gc
import os
import signal
import sys


def main() -> None:
    # Imports make many objects that stay. Searching them for cycles slows a short command.
    gc.set_threshold(300_000)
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
    if _has_invoke_settings() or not _run_without_invoke(*(sys.argv[1:] or [""])):
        from gpurig.cli.program import run_tasks

        run_tasks()


def _run_without_invoke(name: str, *words: str) -> bool:
    """Run a command of the edit loop if its words are plain, since Invoke is slow to load."""
    if name == "run" and words and not words[0].startswith("-"):
        from gpurig.cli.launch import start
        from gpurig.run.request import RunOptions

        start(words, RunOptions(), dry=False)
        return True
    if name == "build-image":
        from gpurig.cli.building import build, plain_flags

        if given := plain_flags(words):
            build(given, dry=False)
            return True
    return False
