"""A made-up framework, added to a copy of gpurig, is checked, locked, built and verified."""

import json
from xml.etree import ElementTree

import pytest

from tests.support.extended import gpurig_with_kiln, publish_kiln
from tests.support.running import gpurig
from tests.support.server import serve

SPEC = """\
extends: cuda10.2
torch: none
tvm: none
pip: none
kiln: 1.1
requirements: requirements.txt
"""


@pytest.fixture
def project(tmp_path):
    publish_kiln(tmp_path / "simple")
    with serve(tmp_path / "simple") as index:
        (tmp_path / "gpurig.yaml").write_text(SPEC)
        (tmp_path / "requirements.txt").write_text(f"--extra-index-url {index.url}\n")
        yield tmp_path


def test_it_is_checked_locked_built_and_verified(project, engine, new_tag):
    program, variables = gpurig_with_kiln(project / "copy")

    def run(*arguments):
        return gpurig(*arguments, "--json", program=program, env=variables, cwd=project)

    def build():
        ran = run("build-image", "--locked", "--tag", new_tag(), "--junit", project / "junit.xml")
        return ran, engine.client.images.get(ran.json["image"]).attrs["Config"]

    assert run("check").succeeded().json["verdict"] == "fits"
    run("lock").succeeded()
    ran, config = build()
    assert (ran.succeeded().json["failed"], ran.json["gpu"]) == (0, "not-run")
    checks = {it.get("name") for it in ElementTree.parse(project / "junit.xml").iter("testcase")}
    assert {
        "test_framework_computes_on_the_cpu[kiln]",
        "test_gpu_matches_the_cpu[doubling]",
    } < checks
    assert "KILN_QUIET=1" in config["Env"]
    assert config["Labels"]["org.opencontainers.image.description"].endswith("Kiln 1.1.0")

    # A lock from before the framework existed gets neither its patch, its variable nor its label.
    lock = json.loads((project / "gpurig.lock").read_text())
    del lock["features"]
    (project / "gpurig.lock").write_text(json.dumps(lock))
    ran, config = build()
    script = ["python", "-c", "import kiln; print(kiln.double(21))"]
    assert (
        engine.client.containers.run(ran.succeeded().json["image"], script, remove=True) == b"63\n"
    )
    assert "KILN_QUIET=1" not in config["Env"]
    assert "Kiln" not in config["Labels"]["org.opencontainers.image.description"]
