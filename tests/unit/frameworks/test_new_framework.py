"""A made-up framework, added to a copy of gpurig. tests/slow/frameworks builds and verifies it."""

import json
import sys

import pytest

from tests.support.extended import KILN_SOURCE, gpurig_with_kiln, publish_kiln
from tests.support.python_repos import add_wheel
from tests.support.running import gpurig

pytestmark = pytest.mark.xdist_group("kiln")
SPEC = "extends: cuda10.2\ntorch: none\ntvm: none\npip: none\n"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    program, variables = gpurig_with_kiln(tmp_path_factory.mktemp("kiln"))

    def run(*arguments, env=None, **options):
        env = variables | (env or {})
        return gpurig(*arguments, "--json", program=program, env=env, **options)

    return run


@pytest.fixture
def mirror(server, tmp_path):
    index = tmp_path / "served/simple"
    publish_kiln(index)
    for name in ("pip", "setuptools", "wheel"):
        add_wheel(index, name, "1.0")
    return {"GPURIG_PYPI_MIRROR": f"{server.url}/simple"}


def test_it_gets_a_flag_and_the_common_rules(run):
    assert run("check", "--gpu", "k80", "--kiln", "1.1").json["verdict"] == "fits"
    [error] = run("check", "--gpu", "k80", "--kiln", "1.2.0").errors
    assert (error["code"], error["fix"]) == ("gpu-too-old", {"kiln": "1.1.0"})
    assert "Kiln 1.2.0, which is for CUDA 11.3, has code for sm_50 to sm_80" in error["problem"]


def test_it_gets_a_key_that_is_judged(run, tmp_path):
    (tmp_path / "gpurig.yaml").write_text(SPEC + "kiln: 1.2.0\n")
    errors = run("check", cwd=tmp_path).errors
    assert [(it["code"], it["fix"]) for it in errors] == [("no-such-build", {"kiln": "1.1.0"})]


@pytest.mark.heavy
def test_it_is_locked_from_a_requirements_file_with_its_patch(run, mirror, tmp_path):
    (tmp_path / "gpurig.yaml").write_text(SPEC + "requirements: requirements.txt\n")
    (tmp_path / "requirements.txt").write_text("kiln-gpu\n")
    run("lock", cwd=tmp_path, env=mirror).succeeded()
    lock = json.loads((tmp_path / "gpurig.lock").read_text())
    wheels = {it["name"]: it["version"] for it in lock["pypi"]["wheels"]}
    assert (wheels["kiln-gpu"], wheels["leaf"]) == ("1.1.0", "1.0")
    assert lock["features"] == ["kiln", "kiln-doubling"]

    [refusal] = gpurig("lock", "--json", cwd=tmp_path, env=mirror).errors
    assert (refusal["code"], refusal["remedy"]) == ("bad-lock", "Upgrade gpurig.")


def test_doctor_loads_it(run, tmp_path):
    (tmp_path / "kiln.py").write_text(KILN_SOURCE.format("1.1.0", ""))
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nPYTHONPATH="{tmp_path}" exec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    ran = run("doctor", "--python", python)
    assert ran.json["found"]["kiln"] == "1.1.0"
    assert "framework-cpu-only" in [it["code"] for it in ran.errors]
