import subprocess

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
