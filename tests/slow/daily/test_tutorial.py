"""The tutorial's commands, as typed, with a gpurig that is installed outside the checkout."""

import os
import re
import subprocess
import sys

import requests
from selenium.webdriver.support.wait import WebDriverWait

from tests.support.running import CHECKOUT

PAGE = (CHECKOUT / "docs/index.md").read_text()


def blocks(language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", PAGE)


def files_in_the_notebook(folder, env):
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["gpurig", "notebook"], cwd=folder, env=env, **streams) as server:
        try:
            address = re.search(r"http://127\.0\.0\.1:\S+", server.stdout.readline())[0]
            listing = address.replace("/lab?", "/api/contents?")
            waiting = WebDriverWait(listing, 120, ignored_exceptions=[requests.ConnectionError])
            answer = waiting.until(lambda it: requests.get(it, timeout=30))
            return [it["name"] for it in answer.json()["content"]]
        finally:
            server.terminate()
            server.communicate()  # A closed pipe would end the client before the container.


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
        assert done.returncode == 0, done.stdout + done.stderr
        assert "pinned.txt" in files_in_the_notebook(tmp_path / "old-project", env)
    finally:
        for image in engine.client.images.list("gpurig:old-project"):
            image.remove()
    for printed in blocks("text"):
        assert printed in done.stdout
    assert "\ntqdm==" in (tmp_path / "old-project/pinned.txt").read_text()
