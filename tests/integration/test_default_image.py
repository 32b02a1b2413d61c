"""The real default image."""

import io
from xml.etree import ElementTree

from gpurig import shipped
from tests.support.running import gpurig
from tests.support.shipped_images import assert_recorded


def run(engine, tag, script, **options):
    command = ["bash", "-ec", f"exec 2>&1; {script}"]
    return engine.client.containers.run(tag, command, remove=True, **options).decode()


def test_build_is_verified(default_build, engine):
    result = default_build.result
    assert (result["ok"], result["failed"]) == (True, 0)
    cases = list(ElementTree.parse(default_build.junit).iter("testcase"))
    assert result["passed"] + result["skipped"] == len(cases) > 30
    said_not_run = "gpu-not-run" in {finding["code"] for finding in result["findings"]}
    assert (result["gpu"], result["skipped"], said_not_run) in [
        ("not-run", 7, True),
        ("passed", 0, False),
    ]
    held = engine.client.images.get(default_build.tag).attrs["RootFS"]["Layers"]
    assert held == [layer["digest"] for layer in result["layers"]]


def test_image_is_the_recorded_one(default_build):
    assert_recorded("cuda10.2", default_build.result)


def test_image_describes_itself(default_build, engine):
    labels = engine.client.images.get(default_build.tag).labels
    assert "CUDA 10.2.89, Python 3.10" in labels["org.opencontainers.image.description"]
    assert labels["io.gpurig.gpus"] == "k80,t4"
    carried = run(engine, default_build.tag, "cat /opt/gpurig/share/gpurig/spec.lock")
    assert carried == shipped.DEFAULT_SPEC.with_suffix(".lock").read_text()


def test_system_is_as_dpkg_and_ldconfig_would_leave_it(default_build, engine):
    script = "dpkg --audit; ldconfig -p >/tmp/a; ldconfig; ldconfig -p | diff /tmp/a -"
    assert run(engine, default_build.tag, script) == ""


def test_from_pip_install_and_apt_get_install(default_build, engine, new_tag, tiny_mirrors):
    url, tag = tiny_mirrors.server.url, new_tag()
    dockerfile = f"""
        FROM {default_build.tag}
        RUN grep -q '^deb http.* bookworm main' /etc/apt/sources.list \\
         && echo 'deb [trusted=yes] {url}/debian bookworm main' >/etc/apt/sources.list \\
         && apt-get update && apt-get install -y other \\
         && pip install --index-url {url}/simple tree
    """
    engine.client.images.build(
        fileobj=io.BytesIO(dockerfile.encode()), tag=tag, network_mode="host", forcerm=True, rm=True
    )
    assert run(engine, tag, "other; leaf", user="1234") == "other 1.0\n1.0\n"


def test_verify_refuses_an_image_that_is_not_there(engine):
    ran = gpurig("verify", "--image", "gpurig-test:absent", "--json")
    assert (ran.status, ran.errors[0]["code"]) == (2, "image-missing")
