"""The workflows and shell scripts, checked by linters from conda-forge."""

import re
import subprocess

import yaml

from tests.support.running import CHECKOUT
from tests.support.tools import tool


def assert_clean(*command):
    done = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_workflows_pass_actionlint():
    workflows = list(CHECKOUT.glob(".github/workflows/*.yml"))
    assert workflows
    settings = ["-config-file", ".github/actionlint.yaml", "-shellcheck", tool("shellcheck")]
    assert_clean(tool("actionlint"), *settings, *workflows)


def test_scripts_pass_shellcheck():
    assert_clean(tool("shellcheck"), "bootstrap", ".ci/run", "dotfiles/bashrc")
    assert_clean(tool("shellcheck"), "--shell=sh", *CHECKOUT.glob("gpurig/**/*.sh"))
    assert_clean(tool("shellcheck"), "--shell=sh", *CHECKOUT.glob("ansible/**/*.sh"))


def test_examples_of_the_ci_page(tmp_path):
    page = (CHECKOUT / "docs/clusters.md").read_text()
    github, gitlab = re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)
    (tmp_path / "a.yml").write_text(github)
    assert_clean(tool("actionlint"), "-shellcheck", tool("shellcheck"), tmp_path / "a.yml")
    assert yaml.safe_load(gitlab)["environment"]["script"]
