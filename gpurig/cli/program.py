"""The `gpurig` program, which offers the same tasks as `invoke` does in a checkout."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version

from invoke import Collection, Program
from invoke.exceptions import ParseError

from gpurig.cli import completion
from gpurig.cli.audit import audit
from gpurig.cli.aws import aws_down, aws_list, aws_up
from gpurig.cli.bench import bench
from gpurig.cli.build_image import build_image
from gpurig.cli.build_root import build_root
from gpurig.cli.bundle import bundle
from gpurig.cli.check import check
from gpurig.cli.clean import clean
from gpurig.cli.doctor import doctor
from gpurig.cli.init import init
from gpurig.cli.lock import lock
from gpurig.cli.output import reported
from gpurig.cli.provision import provision
from gpurig.cli.push import push
from gpurig.cli.revive import revive
from gpurig.cli.sbom import sbom
from gpurig.cli.shell import shell
from gpurig.cli.verify import verify
from gpurig.findings import BadInput

TASKS = (
    audit,
    aws_down,
    aws_list,
    aws_up,
    bench,
    build_image,
    build_root,
    bundle,
    check,
    clean,
    doctor,
    init,
    lock,
    provision,
    push,
    revive,
    sbom,
    shell,
    verify,
)


class _Program(Program):
    """Reports a bad flag with status 2. Invoke would use 1, which here means a faulty image."""

    def parse_core(self, argv: list[str] | None) -> None:
        with _bad_flags_reported():
            super().parse_core(argv)

    def parse_tasks(self) -> None:
        with _bad_flags_reported():
            super().parse_tasks()


@contextmanager
def _bad_flags_reported() -> Iterator[None]:
    try:
        yield
    except ParseError as error:
        with reported(as_json="--json" in sys.argv):
            remedy = "See `gpurig --help`, or `gpurig COMMAND --help`."
            raise BadInput.of("bad-flag", str(error), remedy) from None


def main() -> None:
    _skip_ssh_library()
    try:
        try:
            _run()
        finally:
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


def _run() -> None:
    tasks = Collection(*TASKS)
    if (answer := completion.answer(sys.argv[1:], tasks)) is not None:
        print(answer, end="")
    else:
        _Program(version=version("gpurig"), namespace=tasks, name="gpurig").run()
