"""Real packages of 2019 and 2020, and real compilers."""

import hashlib

import pytest

from gpurig.lock.file import read_lock
from tests.support.projects import CMAKE_PROJECT, SANDBOX, archive_of
from tests.support.running import NO_ENGINE, gpurig

PYTHON_3_8 = "extends: cuda10.1\ntorch: none\n"


@pytest.fixture
def build(tmp_path, new_tag):
    def run(spec):
        (tmp_path / "gpurig.yaml").write_text(spec)
        flags = ["--json", "--tag", new_tag(), "--output", "image.tar", *SANDBOX]
        env = NO_ENGINE if "chroot" in SANDBOX else {}
        return gpurig("build-image", *flags, cwd=tmp_path, env=env)

    return run


def test_nlp_imports_only_as_of_its_own_day(build):
    spec = PYTHON_3_8 + "pip: [none, nlp==0.3.0]\nimports: nlp\n"
    build(spec + "as_of: 2020-07-15\n").succeeded()
    today = build(spec)
    assert (today.status, today.errors[-1]["code"]) == (1, "import-failed"), today.stdout


def test_markupsafe_builds_only_as_of_its_own_day(build, tmp_path):
    spec = PYTHON_3_8 + "pip: [none, MarkupSafe==1.0]\nimports: markupsafe._speedups\n"
    today = build(spec)
    [error] = today.errors
    assert (today.status, error["code"]) == (2, "build-failed")
    assert "cannot import name 'Feature'" in error["problem"]
    assert "as_of" in error["remedy"]

    build(spec + "as_of: 2019-09-01\n").succeeded()
    [source] = read_lock(tmp_path / "gpurig.lock").pypi.sources
    assert {it.name: it.version for it in source.build.wheels}["setuptools"] == "41.2.0"


def test_c_extension_builds_for_python_3_7(build):
    spec = "extends: cuda10.0\ntorch: none\npip: [none, MarkupSafe==1.0]\nas_of: 2019-09-01\n"
    build(spec + "imports: markupsafe._speedups\n").succeeded()


def test_cmake_project_is_built_with_tools_that_stay_out(build, server):
    archive = archive_of("triple-1.0", CMAKE_PROJECT)
    (server.folder / "triple.tar.gz").write_bytes(archive)
    spec = f"""{PYTHON_3_8}pip: none
conda: [six, jq]
steps:
  - name: triple
    archive: {server.url}/triple.tar.gz
    sha256: {hashlib.sha256(archive).hexdigest()}
    apt: make
    conda: patchelf
    pip: cmake==3.27.9
    run:
      - cmake -B build -DCMAKE_INSTALL_PREFIX="$PREFIX" && cmake --build build --target install
      - patchelf --print-needed "$PREFIX/bin/times3" | grep libtriple
imports: six
tests:
  - test "$(times3 14 | jq .)" = 42
  - test -z "$(command -v cmake make patchelf gcc)"
"""
    assert "step-triple" in [it["name"] for it in build(spec).succeeded().json["layers"]]
