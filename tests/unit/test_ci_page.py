"""The examples in docs/ci.md."""

import re
import shlex

from invoke import Collection
from invoke.parser import Parser

from gpurig.cli.program import TASKS
from tests.support.running import CHECKOUT

PAGE = (CHECKOUT / "docs/ci.md").read_text()


def test_commands_and_flags_exist():
    commands = re.findall(r"^(?: *- (?:run: )?)?gpurig (.+)", PAGE, re.MULTILINE)
    parser = Parser(Collection(*TASKS).to_contexts())
    parsed = [parser.parse_argv(shlex.split(it, comments=True)) for it in commands]
    assert {context.name for [context] in parsed} == {"build-image", "sbom", "verify", "push"}
