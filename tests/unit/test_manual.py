"""The manual builds, and the commands that it shows exist."""

import re
import shlex
import subprocess
import sys

import pytest
from invoke import Collection
from invoke.parser import Parser

from gpurig.cli.arguments import with_separator
from gpurig.cli.program import TASKS
from maintenance import commands
from tests.support.running import CHECKOUT

PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]


@pytest.mark.heavy
def test_site_builds_in_strict_mode(tmp_path):
    build = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    done = subprocess.run(build, cwd=CHECKOUT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "daily/index.html").exists()


def test_page_of_commands_is_current():
    # Invoke gives out a flag's help only once in a process, and other tests may have taken it.
    write = [sys.executable, "-c", "from maintenance.commands import page; print(page(), end='')"]
    page = subprocess.check_output(write, cwd=CHECKOUT, text=True)
    assert commands.PAGE.read_text() == page, "run `invoke tables --offline`"


def test_commands_and_flags_exist():
    text = "\n".join(it.read_text() for it in PAGES)
    blocks = "".join(re.findall(r"(?s)```(?:sh|yaml)\n(.*?)```", text))
    contexts = {it.name: it for it in Collection(*TASKS).to_contexts()}
    shown = set()
    for line in re.findall(r"(?m)^(?: *- (?:run: )?|.* \| )?(gpurig .+)", blocks):
        words = with_separator(shlex.split(line, comments=True), contexts)
        [context] = Parser(contexts.values()).parse_argv(words[1:])
        shown.add(context.name)
    assert shown == set(contexts)


def test_pages_that_the_readme_and_messages_name_exist():
    texts = (it.read_text() for it in (PAGES[0], *CHECKOUT.glob("gpurig/**/*.py")))
    named = {it for text in texts for it in re.findall(r"docs/[\w-]+\.(?:md|png)", text)}
    assert named == {f"docs/{it.name}" for it in CHECKOUT.glob("docs/*")}
