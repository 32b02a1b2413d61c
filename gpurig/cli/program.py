"""The `gpurig` program, which offers the same tasks as `invoke` does in a checkout."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

from invoke import Collection, Program
from invoke.exceptions import ParseError
from invoke.parser import ParserContext

from gpurig.cli import completion, flags
from gpurig.cli.add import add, remove
from gpurig.cli.arguments import suggestion, with_separator
from gpurig.cli.audit import audit
from gpurig.cli.aws import aws_down, aws_list, aws_up
from gpurig.cli.bench import bench
from gpurig.cli.build_image import build_image
from gpurig.cli.build_root import build_root
from gpurig.cli.bundle import bundle
from gpurig.cli.check import check
from gpurig.cli.clean import clean
from gpurig.cli.doctor import doctor
from gpurig.cli.entry import main as main
from gpurig.cli.export import export
from gpurig.cli.guide import GROUPS, USAGES
from gpurig.cli.init import init
from gpurig.cli.lock import lock
from gpurig.cli.notebook import notebook
from gpurig.cli.output import reported
from gpurig.cli.provision import provision
from gpurig.cli.push import push
from gpurig.cli.revive import revive
from gpurig.cli.run import run
from gpurig.cli.sbom import sbom
from gpurig.cli.shell import shell
from gpurig.cli.verify import verify
from gpurig.cli.why import why
from gpurig.findings import BadInput

TASKS = (
    *(revive, init, check, run, shell, notebook, add, remove, why),
    *(lock, build_image, build_root, clean, export, push, bundle, sbom),
    *(verify, doctor, audit, bench, provision, aws_up, aws_list, aws_down),
)


class _Program(Program):
    """Reports a bad flag with status 2. Invoke would use 1, which here means a faulty image."""

    @cached_property
    def commands(self) -> dict[str, ParserContext]:
        assert self.namespace
        return {str(it.name): it for it in self.namespace.to_contexts()}

    def parse_core(self, argv: list[str] | None) -> None:
        with self._bad_flags_reported():
            super().parse_core(argv)

    def parse_tasks(self) -> None:
        with self._bad_flags_reported():
            super().parse_tasks()
            takes_words = any(USAGES[str(it.name)].words for it in self.tasks)
            if flags.words() and not takes_words:
                raise ParseError(f"This command takes only flags, not {flags.words()[0]!r}.")

    def parse_cleanup(self) -> None:
        with self._bad_flags_reported():
            super().parse_cleanup()

    def print_help(self) -> None:
        print(
            "Usage: gpurig [--dry] COMMAND [FLAGS]\n\nReproducible GPU environments, from one spec."
        )
        for group, names in GROUPS.items():
            print(f"\n{group}:")
            for name in names:
                print(f"  {name:<13}{self._summary(name).partition('. ')[0].rstrip('.')}")
        print("\n`gpurig COMMAND --help` has its flags. With --dry, it only says what it would do.")

    def print_task_help(self, name: str) -> None:
        usage = USAGES[name]
        print(f"Usage: gpurig {name} [FLAGS] {usage.words}".rstrip())
        print(f"\n{self._summary(name)}\n\nExample:\n  gpurig {name} {usage.example}\n\nFlags:")
        self.print_columns(self.commands[name].help_tuples())

    def _summary(self, name: str) -> str:
        return str(self.collection[name].__doc__).strip()

    @contextmanager
    def _bad_flags_reported(self) -> Iterator[None]:
        try:
            yield
        except ParseError as error:
            with reported(as_json="--json" in sys.argv):
                problem = re.sub(r"No idea what (.*) is!", r"gpurig does not know \1.", str(error))
                remedy = suggestion(str(error), sys.argv, self.commands)
                raise BadInput.of("bad-flag", problem, remedy) from None


def run_tasks() -> None:
    # Invoke copies its parser for every task, which delays each command, so it gets only those
    # that the arguments name.
    named = [it for it in TASKS if it.name.replace("_", "-") in sys.argv[1:]]
    is_command = sys.argv[1:2] and any(it.name.replace("_", "-") == sys.argv[1] for it in named)
    tasks = Collection(*(named if is_command else TASKS))
    if (answer := completion.answer(sys.argv[1:], tasks)) is not None:
        print(answer, end="")
    else:
        program = _Program(namespace=tasks, name="gpurig")
        if {"--version", "-V"} & set(sys.argv[1:2]):
            from importlib.metadata import version  # Slow to import.

            program.version = version("gpurig")
        sys.argv = with_separator(sys.argv, program.commands)
        program.run()
