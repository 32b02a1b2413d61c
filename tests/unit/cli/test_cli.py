import os
import shutil
import subprocess
import sys

import pytest
from invoke import Collection
from invoke.parser import Parser

from gpurig import shipped
from gpurig.cli.build_image import build_image
from gpurig.cli.building import BuildFlags, plain_flags
from gpurig.findings import BadInput, ToolFailed
from gpurig.image import engine
from gpurig.image.archive import write_archive
from gpurig.image.entries import file
from gpurig.image.oci import make_image, memory_layer
from gpurig.progress import Progress
from gpurig.sandbox.machine import Machine
from gpurig.target.container import gpu_options
from tests.support.running import CHECKOUT, GPURIG, INVOKE, NO_ENGINE, gpurig


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "My Project"
    folder.mkdir()
    shutil.copy(shipped.DEFAULT_SPEC, folder / "gpurig.yaml")
    shutil.copy(shipped.DEFAULT_SPEC.with_suffix(".lock"), folder / "gpurig.lock")
    return folder


def edit(project, old, new):
    spec = project / "gpurig.yaml"
    spec.write_text(spec.read_text().replace(old, new))


@pytest.mark.parametrize(
    "arguments",
    [
        ["build-image", "--bogus"],
        ["bogus"],
        ["build-image", "--tag", "Not A Tag"],
        ["build-image", "--sandbox", "vm"],
        ["build-image", "--spec", "absent.yaml"],
        ["build-image", "--output", "absent/a.tar"],
        ["build-image", "--output", "gpurig.yaml"],
        ["verify", "--image", "absent.tar"],
        ["verify", "--junit", "."],
    ],
    ids=" ".join,
)
def test_bad_input_exits_2_with_json(project, arguments):
    ran = gpurig(*arguments, "--json", cwd=project, env=NO_ENGINE)
    assert (ran.status, ran.json["ok"], len(ran.errors)) == (2, False, 1)


def test_damaged_archive_is_not_verified(tmp_path):
    path = tmp_path / "a.tar"
    write_archive(make_image([memory_layer("os", [file("a", "content")])], {}), "a:b", path)
    path.write_bytes(path.read_bytes().replace(b"content", b"CONTENT"))
    ran = gpurig("verify", "--image", path, env=NO_ENGINE)
    assert (ran.status, "layer os does not match its digest" in ran.stderr) == (2, True)


def test_spec_errors_as_text(project):
    edit(project, "torch: 1.12.1", "trch: 1.12.1")
    ran = gpurig("lock", cwd=project)
    assert ran.status == 2
    assert "error: gpurig.yaml:6: Unknown key 'trch'.\n  Did you mean torch?" in ran.stderr


def test_stack_that_does_not_fit_stops_before_any_download(project, empty_cache):
    edit(project, "t4", "RTX 3090")
    ran = gpurig("build-image", "--json", cwd=project)
    assert (ran.status, ran.errors[0]["code"]) == (1, "gpu-too-new")
    assert not empty_cache.exists()


def test_locked_refuses_an_edit_and_names_both_files(project):
    before = (project / "gpurig.lock").read_bytes()
    edit(project, "[onnx]", "[onnx, six]")
    ran = gpurig("build-image", "--locked", "--json", cwd=project)
    assert (ran.status, ran.errors[0]["code"]) == (2, "stale-lock")
    assert ran.errors[0]["problem"] == "gpurig.yaml differs from gpurig.lock in pip."
    assert (project / "gpurig.lock").read_bytes() == before


def test_retyping_a_spec_keeps_its_lock(project):
    before = (project / "gpurig.lock").stat()
    edit(project, "[k80, t4]", "Tesla T4, K80  # both clusters")
    assert gpurig("lock", "--json", cwd=project, env=NO_ENGINE).succeeded().json["changes"] == []
    assert (project / "gpurig.lock").stat().st_mtime_ns == before.st_mtime_ns


def test_users_dotfiles_are_pinned(project):
    (project / "dots").mkdir()
    (project / "dots/vimrc").write_text("set number\n")
    edit(project, "pip:", "dotfiles: dots\npip:")
    assert "+ dotfile .vimrc" in gpurig("lock", cwd=project, env=NO_ENGINE).succeeded().stderr
    (project / "dots/vimrc").write_text("set nonumber\n")
    assert "The dotfiles of" in gpurig("build-image", "--locked", cwd=project).stderr


@pytest.mark.parametrize(
    "command", ["audit", "bench", "build-image", "build-root", "lock", "verify", "shell", "doctor"]
)
def test_dry_run_makes_nothing(project, empty_cache, command):
    (project / "gpurig.lock").unlink()
    ran = gpurig("--dry", command, cwd=project, env=NO_ENGINE).succeeded()
    assert ran.stdout.startswith("Would ")
    assert command in ("lock", "doctor", "build-root") or "gpurig:My-Project" in ran.stdout
    assert os.listdir(project) == ["gpurig.yaml"]
    assert not empty_cache.exists()


def test_invoke_and_gpurig_have_the_same_tasks():
    def tasks(ran):
        return {line.split()[0] for line in ran.stdout.splitlines() if line[:3].count(" ") == 2}

    in_checkout = tasks(gpurig("--list", program=INVOKE, cwd=CHECKOUT))
    assert (
        in_checkout - {"test", "lint", "tables"}
        == tasks(gpurig("--list"))
        >= {"build-image", "shell"}
    )


@pytest.mark.parametrize(
    ("error", "installed", "remedy"),
    [
        ("No such file", None, "sudo apt-get install docker.io"),
        ("No such file", "/usr/sbin/dockerd", "sudo systemctl start docker"),
        ("PermissionError(13, 'Permission denied')", "/usr/sbin/dockerd", "usermod -aG docker"),
    ],
)
def test_user_without_an_engine_is_told_what_to_do(monkeypatch, error, installed, remedy):
    def refuse(**options):
        raise engine.DockerException(error)

    monkeypatch.delenv("DOCKER_HOST", raising=False)
    monkeypatch.setattr(engine.docker, "from_env", refuse)
    monkeypatch.setattr(shutil, "which", lambda name: installed)
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    with pytest.raises(ToolFailed) as raised:
        _ = Machine(None, Progress()).sandbox
    assert remedy in raised.value.findings[0].remedy
    with pytest.raises(ToolFailed, match="needs root"):
        _ = Machine("chroot", Progress()).sandbox


def test_gpu_choices_become_dockers_device_requests():
    [every], [some] = (gpu_options(choice)["device_requests"] for choice in ("all", "0, GPU-1f"))
    assert (every["Count"], every["DeviceIDs"], every["Capabilities"]) == (-1, [], [["gpu"]])
    assert (some["Count"], some["DeviceIDs"]) == (0, ["0", "GPU-1f"])
    assert gpu_options("none") == {"environment": {"NVIDIA_VISIBLE_DEVICES": "void"}}
    with pytest.raises(BadInput):
        gpu_options("k80")


def test_unchanged_build_needs_no_heavy_import():
    light = "gpurig.cli.program, gpurig.cli.progress, gpurig.commands.build_image"
    script = f"import sys, {light}; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert loaded.isdisjoint({"pydantic", "rattler", "rich", "elftools", "installer", "pytest"})


def test_relocking_and_building_load_the_conda_library_only_when_they_use_it():
    script = "import sys, gpurig.layers.assemble, gpurig.lock.update; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "gpurig.lock.conda" in loaded
    assert "rattler" not in loaded


@pytest.mark.parametrize(
    "words", ["", "--json --tag a:b --no-verify", "--spec x --locked --offline"]
)
def test_plain_flags_mean_what_they_mean_to_invoke(words):
    parser = Parser(Collection(build_image).to_contexts())
    [parsed] = parser.parse_argv(["build-image", *words.split()])
    assert plain_flags(words.split()) == BuildFlags(**parsed.as_kwargs)


@pytest.mark.parametrize("words", ["--tag", "--tag --json", "--tag a --tag b", "-h", "x", "--dry"])
def test_any_other_flags_are_left_to_invoke(words):
    assert plain_flags(words.split()) is None


def test_run_without_flags_does_not_load_invoke(tmp_path):
    (tmp_path / "gpurig.yaml").write_text("cuda: 10.2\npython: 3.10\n")
    ran = gpurig("run", "true", cwd=tmp_path, env={"PYTHONPROFILEIMPORTTIME": "1", "PATH": ""})
    assert "Running an image needs the docker command." in ran.stderr
    assert ("gpurig.commands.run" in ran.stderr, "invoke" in ran.stderr) == (True, False)


@pytest.mark.parametrize("arguments", [["build-image", "--help"], ["check", "--json"]])
@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_reader_that_has_gone_gives_no_traceback(arguments, unbuffered):
    reading, writing = os.pipe()
    os.close(reading)
    env = os.environ | {"PYTHONUNBUFFERED": unbuffered}
    ran = subprocess.run([*GPURIG, *arguments], stdout=writing, stderr=subprocess.PIPE, env=env)
    os.close(writing)
    assert (ran.returncode, ran.stderr) == (141, b"")
