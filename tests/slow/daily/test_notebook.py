"""`notebook` in a real browser, and the exports under the tools that read them."""

import json
import os
import re
import subprocess
from contextlib import contextmanager

import pytest
import requests
import yaml
from selenium import webdriver
from selenium.common import WebDriverException
from selenium.webdriver.support.wait import WebDriverWait

from gpurig.spec.project import default_tag
from gpurig.store.cache import cache_folder
from tests.support.projects import write_files
from tests.support.reproducing import folder_for_anyone
from tests.support.running import gpurig, without_root
from tests.support.tools import installed

SPECS = {
    "default": (
        "extends: cuda10.2\n",
        "import torch; print('torch', torch.__version__)",
        "torch 1.12.1",
    ),
    "3.6": (
        "cuda: 9.2\npython: 3.6\npip: [six==1.11.0]\n",
        "import six; print('six', six.__version__)",
        "six 1.11.0",
    ),
}


@contextmanager
def browser():
    programs = installed(
        "firefox", "firefox", "geckodriver", "gtk3", "alsa-lib", "fonts-conda-forge"
    )
    options = webdriver.FirefoxOptions()
    options.add_argument("-headless")
    options.binary_location = str(programs / "bin/FirefoxApp/firefox")
    # A proxy that answers nothing keeps the browser's own traffic on this machine.
    for name, value in {
        "type": 1,
        "http": "127.0.0.1",
        "http_port": 9,
        "ssl": "127.0.0.1",
        "ssl_port": 9,
    }.items():
        options.set_preference(f"network.proxy.{name}", value)
    env = os.environ | {"LD_LIBRARY_PATH": str(programs / "lib")}
    with webdriver.Firefox(
        options, webdriver.FirefoxService(str(programs / "bin/geckodriver"), env=env)
    ) as driver:
        yield driver


def notebook(code):
    cell = {
        "cell_type": "code",
        "source": code,
        "metadata": {},
        "outputs": [],
        "execution_count": None,
    }
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python", "language": "python"}}
    return json.dumps({"cells": [cell], "metadata": kernel, "nbformat": 4, "nbformat_minor": 4})


def answers(address):
    try:
        return requests.get(address, timeout=5).ok
    except requests.ConnectionError:
        return False


@pytest.mark.parametrize("name", SPECS)
def test_a_cell_runs_and_its_file_is_the_users(engine, name):
    spec, code, result = SPECS[name]
    with folder_for_anyone() as folder, folder_for_anyone() as cache:
        write_files(
            folder, {"gpurig.yaml": spec, "a.ipynb": notebook(f"{code}; open('made', 'w')")}
        )
        built = gpurig("build-image", "--no-verify", "--json", cwd=folder).succeeded().json
        lock = (folder / "gpurig.lock").read_bytes()
        # The user's cache shares the big files of the tests' own.
        for part in ("layers", "store"):
            subprocess.run(["cp", "-al", cache_folder(part), cache], check=True)
        command = [*without_root(folder, *folder.iterdir(), cache, *cache.iterdir()), "notebook"]
        env = os.environ | {"GPURIG_CACHE": str(cache), "HOME": str(cache)}
        with subprocess.Popen(
            command,
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
        ) as server:
            try:
                address = re.search(r"http://127\.0\.0\.1:\S+", server.stdout.readline())[0]
                WebDriverWait(address, 120).until(answers)
                assert not answers(address.replace("/lab?token=", "/api/contents?token=wrong"))
                with browser() as page:
                    run_and_save(page, address.replace("/lab?", "/lab/tree/a.ipynb?"), result)
                    WebDriverWait(folder / "a.ipynb", 30).until(lambda it: result in it.read_text())
            finally:
                server.terminate()
                server.communicate()  # A closed pipe would end the client before the container.
        tag = default_tag(folder / "gpurig.yaml")
        assert engine.client.images.get(tag).attrs["RootFS"]["Layers"] == [
            it["digest"] for it in built["layers"]
        ]
        engine.client.images.remove(tag)
        assert {(folder / it).stat().st_uid for it in ("made", "a.ipynb")} == {folder.stat().st_uid}
        assert (folder / "gpurig.lock").read_bytes() == lock


def run_and_save(page, address, result):
    def click(selector):
        waiting.until(lambda _: page.find_element("css selector", selector).click() or True)

    page.set_window_size(1400, 900)
    page.get(address)
    waiting = WebDriverWait(page, 120, ignored_exceptions=[WebDriverException])
    waiting.until(lambda _: "Idle" in page.find_element("id", "jp-main-statusbar").text)
    click("[title^='Run th']")
    waiting.until(lambda _: result in page.find_element("css selector", ".jp-OutputArea").text)
    click("[title^='Save']")


def test_conda_solves_the_exported_environment(tmp_path):
    gpurig(
        "export", "--spec", "cuda10.2", "--format", "conda", "--output", tmp_path / "e.yml"
    ).succeeded()
    micromamba = installed("micromamba", "micromamba") / "bin/micromamba"
    command = [
        micromamba,
        "create",
        "--dry-run",
        "--json",
        "--yes",
        "--root-prefix",
        tmp_path,
        "--file",
        tmp_path / "e.yml",
    ]
    solved = json.loads(subprocess.check_output(command))["actions"]["LINK"]
    *pins, pip = yaml.safe_load((tmp_path / "e.yml").read_text())["dependencies"]
    assert set(pins) - {"pip"} <= {f"{it['name']}={it['version']}={it['build']}" for it in solved}
    assert "torch==1.12.1" in pip["pip"]
