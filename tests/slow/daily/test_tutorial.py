"""The tutorial's commands, as typed, with a gpurig that is installed outside the checkout."""

import os
import re
import subprocess
import sys

from tests.support.running import CHECKOUT

PAGE = (CHECKOUT / "docs/index.md").read_text()


def blocks(language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", PAGE)


def test_tutorial(engine, tmp_path):
    uv, tool = [sys.executable, "-m", "uv", "--quiet"], tmp_path / "tool"
    subprocess.run([*uv, "venv", "--python", sys.executable, tool], check=True)
    install = ["pip", "install", "--python", tool, "--constraint", CHECKOUT / "constraints.txt"]
    subprocess.run([*uv, *install, "--reinstall-package", "gpurig", CHECKOUT], check=True)
    env = os.environ | {"PATH": f"{tool}/bin:{os.environ['PATH']}", "PYTHONPATH": ""}
    script = ["bash", "-euc", "".join(blocks("sh"))]
    try:
        done = subprocess.run(
            script, cwd=tmp_path, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
    finally:
        for image in engine.client.images.list("gpurig:old-project"):
            image.remove()
    assert done.returncode == 0, done.stdout + done.stderr
    for printed in blocks("text"):
        assert printed in done.stdout
    assert "\ntqdm==" in (tmp_path / "old-project/pinned.txt").read_text()
