import os

import pytest

from tests.support.reproducing import folder_for_anyone
from tests.support.running import gpurig, without_root


@pytest.fixture
def shell(default_build):
    with folder_for_anyone() as cache:
        without_root(cache)

        def run(*flags, env=None, **options):
            own = {"GPURIG_CACHE": str(cache)} | env if env else {}
            return gpurig("shell", "--image", default_build.tag, *flags, env=own, **options)

        yield run


def test_shell_is_the_callers_with_their_folders(shell):
    with folder_for_anyone() as here, folder_for_anyone() as data:
        odd = data / "a, b:c $(d)"
        odd.mkdir()
        (odd / "input").write_text("data\n")
        script = """
            cat /data/input "$1/input" >output
            touch /data/x 2>/dev/null || echo read-only
            id -un; test -O ~/.vimrc && echo "$HOME"
            df --output=size -BM /dev/shm | tail -1
            exit 7
        """
        ran = shell(
            *("--mount", f"{odd}:/data:ro", "--mount", odd, "--shm-size", "2g"),
            input=f"set -- '{odd}'\n{script}",
            program=without_root(here),
            cwd=here,
            env={"LOGNAME": "ada", "HOME": str(here)},
        )
        assert (ran.status, ran.stdout.split()) == (7, ["read-only", "ada", "/home/ada", "2048M"])
        assert (here / "output").read_text() == "data\ndata\n"
        assert (here / "output").stat().st_uid == here.stat().st_uid != 0


def test_mounted_home_is_left_alone(shell):
    with folder_for_anyone() as home:
        (home / ".vimrc").write_text("mine")
        ran = shell(
            *("--mount", f"{home}:/home/ada", "--command", "cat ~/.vimrc", "--gpus", "none"),
            program=without_root(home),
            cwd=home,
            env={"LOGNAME": "ada", "HOME": str(home)},
        )
        assert (ran.stdout, os.listdir(home)) == ("mine", [".vimrc"])


def test_data_loader_has_enough_shared_memory(shell, tmp_path):
    (tmp_path / "load.py").write_text(
        "import torch\n"
        "data = torch.ones(2, 30_000_000)\n"  # 120 MB a batch: Docker's default is 64.
        "print(sum(len(batch) for batch in torch.utils.data.DataLoader(data, num_workers=1)))\n"
    )
    assert shell("--command", "python load.py", cwd=tmp_path).succeeded().stdout == "2\n"


def test_chosen_gpu_is_never_dropped_silently(shell):
    ran = shell("--gpus", "999", "--command", "echo ran")
    assert (ran.status, ran.stdout) == (3, "")
    assert "cannot pass in a GPU" in ran.stderr


@pytest.mark.parametrize("flag", ["--mount=/nonexistent", "--shm-size=lots", "--gpus=k80"])
def test_bad_flags(shell, flag):
    ran = shell(flag)
    assert (ran.status, flag.partition("=")[2] in ran.stderr) == (2, True)
