"""A tiny project outlives its folder, its servers and its cache."""

import json
import os
import shutil

from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator

from gpurig.lock.file import read_lock
from tests.support.python_repos import add_wheel
from tests.support.running import GPURIG, gpurig

# The engine's socket is a file, so it still answers.
NO_NETWORK = ["unshare", "--net"] if os.geteuid() == 0 else []


def test_bundle_alone_gives_the_same_image(tiny_project, tiny_env, tiny_mirrors, new_tag, tmp_path):
    (tiny_project / "train.py").write_text("print('ours')\n")
    wheel = add_wheel(tiny_project, "own", "1.0").relative_to(tiny_project)
    (tiny_project / "requirements.txt").write_text(f"./{wheel}\n")
    with (tiny_project / "gpurig.yaml").open("a") as spec:
        spec.write("files: train.py\nrequirements: requirements.txt\n")
    flags = ["build-image", "--no-verify", "--json", "--tag"]
    expected = gpurig(*flags, new_tag(), cwd=tiny_project, env=tiny_env).succeeded().json
    made = gpurig("bundle", "--json", cwd=tiny_project, env=tiny_env).succeeded().json
    assert made["bundle"] == "project.bundle.tar"
    (tmp_path / "far").mkdir()
    shutil.move(tiny_project / made["bundle"], tmp_path / "far/env")
    pinned = {pin.sha256 for _, pin in read_lock(tiny_project / "gpurig.lock").pins()}
    shutil.rmtree(tiny_project)
    (tmp_path / "far/gpurig.yaml").write_text("another: spec")
    tiny_mirrors.server.requests.clear()
    # Only the OS layer comes along, since it takes half a minute.
    shutil.copytree(f"{tiny_env['GPURIG_CACHE']}/layers", tmp_path / "cache/layers")
    for layer in expected["layers"]:
        if layer["name"] != "os":
            (tmp_path / f"cache/layers/{layer['digest'][7:]}.tar").unlink(missing_ok=True)
    built = gpurig(
        *(*flags, new_tag(), "--offline", "--bundle", "env"),
        program=[*NO_NETWORK, *GPURIG],
        cwd=tmp_path / "far",
        env=tiny_env | {"GPURIG_CACHE": str(tmp_path / "cache")},
    ).succeeded()
    assert (built.json["id"], tiny_mirrors.server.requests) == (expected["id"], [])
    assert "Building layer apt" in built.stderr
    assert "Building layer project" in built.stderr
    assert set(os.listdir(tmp_path / "cache/store")) == pinned


def test_sbom_has_the_real_bases_licences(tiny_project, tiny_env):
    ran = gpurig("sbom", "--json", cwd=tiny_project, env=tiny_env).succeeded()
    text = (tiny_project / "project.cdx.json").read_text()
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(text) is None
    found = {it["name"]: it.get("licenses") for it in json.loads(text)["components"]}
    assert {"license": {"id": "GPL-2.0-or-later"}} in found["dpkg"]
    assert found["libgcc-s1"] == found["gcc-12-base"] is not None
    [note] = ran.json["findings"]
    assert (note["code"], "tree" in note["problem"]) == ("licence-unknown", True)
