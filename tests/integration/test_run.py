"""`run` in the tiny image."""

import os
import signal
import subprocess

import pytest

from gpurig.spec.project import default_tag
from tests.support.projects import write_files
from tests.support.running import GPURIG, gpurig


@pytest.fixture
def project(tiny_project, engine, new_tag):
    folder = tiny_project.rename(tiny_project.with_name(new_tag().partition(":")[2]))
    with (folder / "gpurig.yaml").open("a") as spec:
        spec.write("files: [.]\nrun:\n  commands: {say: 'printf \"%s|\"'}\n")
    yield write_files(folder, {"src/a.txt": "first"})
    engine.client.images.remove(default_tag(folder / "gpurig.yaml"))


def test_run_builds_once_and_is_the_command_itself(project, tiny_env, engine):
    def run(*words, **options):
        return gpurig("run", *words, cwd=project / "src", env=tiny_env, **options)

    first = run("say", "a b", "", "$(x)", "--help").succeeded()
    assert (first.stdout, "Loading" in first.stderr) == ("a b||$(x)|--help|", True)

    (project / "src/a.txt").write_text("edited")
    script = "pwd; cat - /opt/gpurig/project/src/a.txt; touch ~/.cache/weights; exit 7"
    second = run("--locked", "sh", "-c", script, input="typed ")
    assert (second.status, second.stdout) == (7, "/workspace/src\ntyped edited")
    assert "Loading" not in second.stderr
    assert run("--env", "A=b c", "sh", "-c", 'ls ~/.cache; echo "$A"').stdout == "weights\nb c\n"

    for number in (signal.SIGINT, signal.SIGTERM):
        command = [*GPURIG, "run", "sh", "-c", "hostname; exec sleep 100"]
        options = {"cwd": project, "env": os.environ | tiny_env, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, **options) as process:
            container = process.stdout.readline().decode().strip()
            process.send_signal(number)
        assert process.returncode == 128 + number
        assert engine.client.api.containers(all=True, filters={"id": container}) == []

    spec = project / "gpurig.yaml"
    spec.write_text(spec.read_text().replace("pip: tree", "pip: leaf"))
    assert run("--locked", "true").status == 2
    assert "tree" not in run("sh", "-c", "ls /opt/gpurig/bin").succeeded().stdout
