"""The examples in docs/ci.md."""

import re
import shlex

import yaml
from invoke import Collection
from invoke.parser import Parser

from gpurig.cli.program import TASKS
from tests.support.running import CHECKOUT
from tests.support.tools import tool
from tests.unit.test_repository import assert_clean

PAGE = (CHECKOUT / "docs/ci.md").read_text()


def test_workflow_passes_actionlint(tmp_path):
    github, gitlab = re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)
    (tmp_path / "a.yml").write_text(github)
    assert_clean(tool("actionlint"), "-shellcheck", tool("shellcheck"), tmp_path / "a.yml")
    assert yaml.safe_load(gitlab)["environment"]["script"]


def test_commands_and_flags_exist():
    commands = re.findall(r"^(?: *- (?:run: )?)?gpurig (.+)", PAGE, re.MULTILINE)
    parser = Parser(Collection(*TASKS).to_contexts())
    parsed = [parser.parse_argv(shlex.split(it, comments=True)) for it in commands]
    assert {context.name for [context] in parsed} == {"build-image", "sbom", "verify", "push"}
