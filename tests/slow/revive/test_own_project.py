"""One project with all of its own parts, on the real Python, with tiny packages on loopback."""

from types import SimpleNamespace

import pytest

from gpurig.layers.build import build_layers
from gpurig.layers.environment import Layout
from gpurig.layers.plan import plan_layers
from gpurig.lock.file import read_lock
from gpurig.progress import Progress
from gpurig.sandbox.machine import Machine
from gpurig.store.store import Store
from gpurig.target.container import container_target
from gpurig.verify.suite import run_suite
from tests.support.projects import commit, output_in, package_files, write_files
from tests.support.python_repos import add_sdist, add_wheel
from tests.support.running import gpurig
from tests.support.server import serve

SPEC = """\
extends: cuda10.2
torch: none
tvm: tvm-0.7-py3-none-any.whl
pip: none
requirements: requirements.txt
env: {GREETING: "hello $PREFIX"}
user: dev
steps:
  - name: tool
    pip: leaf
    run:
      - python -c 'import leaf, unbuilt; print("echo", unbuilt.VERSION, "$GREETING")' >tool
      - install tool "$PREFIX/bin" && echo "$PREFIX $CUDA_HOME" >"$PREFIX/where"
imports: [mine, forked, unbuilt]
tests:
  - test "$(tool)" = "2.0 hello /opt/gpurig"
  - python -c "import cv2; assert cv2.KIND == 'headless'"
"""
# Stands in for a build of TVM that has only the runtime.
TVM = """\
import types
nd = types.SimpleNamespace(array=lambda it: types.SimpleNamespace(asnumpy=it.copy))
module = types.SimpleNamespace(enabled=lambda target: False)
"""
OWN_CHECKS = "test_project or own_tvm or sources_match or wheels_have"

pytestmark = pytest.mark.xdist_group("own-project")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """It uses the user's own cache, and so shares the default image's lower layers."""
    top = tmp_path_factory.mktemp("own")
    index, folder = top / "simple", top / "project"
    add_wheel(index, "leaf", "1.0")
    add_sdist(index, "unbuilt", "2.0", package_files("unbuilt", "2.0", [], ["leaf"], "import leaf"))
    for name, kind in (("cv", "windows"), ("cv-headless", "headless")):
        add_wheel(index, name, "1.0", files={"cv2/__init__.py": f"KIND = {kind!r}"})
    commit(top / "forked", package_files("forked", requires=["cv"]))
    wheel = add_wheel(top / "wheels", "tvm", "0.7", ["numpy<2"], {"tvm/__init__.py": TVM})
    with serve(index) as private:
        private.credentials = "me:s3cret"
        lines = f"--extra-index-url {private.url.replace('//', '//me:s3cret@')}\n-e .\n"
        lines += f"git+{(top / 'forked').as_uri()}@main\ncv-headless\n"
        files = {"gpurig.yaml": SPEC, "requirements.txt": lines, wheel.name: wheel.read_bytes()}
        yield write_files(folder, package_files("mine", requires=["unbuilt"]) | files)


@pytest.fixture(scope="module")
def built(project, new_tag):
    ran = gpurig("build-image", "--no-verify", "--json", "--tag", new_tag(), cwd=project)
    return SimpleNamespace(ran=ran.succeeded(), tag=ran.json["image"])


def test_project_runs_as_its_user_from_its_own_files(built, project):
    script = """
        id -un; ls -d ~/.vimrc; touch mine/result; tool
        python -c 'import mine; print(mine.__file__)'
        python -c 'import leaf' 2>/dev/null || echo no-leaf; cat requirements.txt ../share/gpurig/*
    """
    said = output_in(built.tag, script)
    assert said.splitlines()[:5] == [
        *("dev", "/home/dev/.vimrc", "2.0 hello /opt/gpurig"),
        *("/opt/gpurig/project/mine/__init__.py", "no-leaf"),
    ]
    assert "s3cret" not in said + built.ran.stdout + built.ran.stderr
    assert "files-overlap" in [it["code"] for it in built.ran.json["findings"]]


def test_verify_checks_the_projects_own_parts(built, engine):
    with container_target(engine, built.tag) as target:
        checks = run_suite(target, only=OWN_CHECKS)
        assert [it.outcome for it in checks] == ["passed"] * 5, checks
        damage = """
            cd /opt/gpurig; rm bin/tool; cd lib/*/site-packages; rm -r forked-*
            echo 'import ctypes; ctypes.CDLL("libSM.so.6")' >>unbuilt/__init__.py
            echo 'nd.array = lambda it: types.SimpleNamespace(numpy=lambda: -it)' >>tvm/__init__.py
        """
        target.run(["sh", "-ec", damage])
        failed = {it.name: it.detail for it in run_suite(target, only=OWN_CHECKS)}
    assert "libSM.so.6: add libsm6 to apt" in failed["project_modules_import"]
    assert "tool: command not found" in failed["project_commands_succeed"]
    assert "forked is missing" in failed["sources_match_the_lock"]
    assert "its runtime is off" in failed["own_tvm_runs_what_it_offers"]


def test_edit_outdates_the_lock(built, project):
    flags = ["build-image", "--no-verify", "--json", "--tag", built.tag]
    again = gpurig(*flags, "--offline", cwd=project).succeeded()
    assert (again.json["id"], "Building" in again.stderr) == (built.ran.json["id"], False)
    (project / "new.py").touch()
    [error] = gpurig(*flags, "--locked", cwd=project).errors
    (project / "new.py").unlink()
    assert (error["code"], "files" in error["problem"]) == ("stale-lock", True)


def test_step_is_built_for_a_hosts_prefix(built, project):
    lock, machine = read_lock(project / "gpurig.lock"), Machine(None, Progress())
    plans = [it for it in plan_layers(lock, Layout("/srv/old")) if it.kind == "step"]
    [layer] = build_layers(plans, lock, Store(Progress()), lambda: machine.sandbox)
    with layer.entries() as entries:
        files = {it.path: it.open().read() for it in entries if it.kind == "file"}
    assert files.keys() == {"opt/gpurig/bin/tool", "opt/gpurig/where"}
    assert files["opt/gpurig/where"] == b"/srv/old /srv/old/cuda\n"
