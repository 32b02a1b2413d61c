import subprocess

import pytest
from invoke import Collection

from gpurig.cli.completion import answer
from gpurig.cli.program import TASKS
from tests.support.running import GPURIG


@pytest.mark.parametrize(
    ("words", "offered", "not_offered"),
    [
        ("gpurig|", "build-image", "--dry"),
        ("gpurig", "lock", "--dry"),
        ("gpurig|--", "--dry", "lock"),
        ("/opt/bin/gpurig|--dry|build-image|--", "--no-verify", "--upgrade"),
        ("gpurig|lock|--upgrade|", "--spec", "verify"),
        ("gpurig|lock|--spec|", "cuda10.2", "--upgrade"),
        ("gpurig|lock|--spec|=|cu", "cuda11", "--upgrade"),
        ("gpurig|lock|--spec|shell|--sandbox|", "chroot", "cuda11"),
        ("gpurig|check|--gpu|'RTX", None, None),
        ("gpurig|build-image|--output|b", None, None),
    ],
)
def test_candidates(words, offered, not_offered):
    found = answer(["--complete", "--", *words.split("|")], Collection(*TASKS)).split()
    assert offered in found if offered else not found
    assert not_offered not in found


def test_bash_completes_with_the_printed_script():
    script = """
        source <("$0" --print-completion-script bash)
        COMP_WORDS=("$0" build-image --spec cuda10.2 --json) COMP_CWORD=3
        function=$(complete -p gpurig | grep -o '_gpurig')
        "$function" "$0" cuda10.2 --spec
        echo "${COMPREPLY[@]}"
    """
    done = subprocess.run(["bash", "-c", script, *GPURIG], capture_output=True, text=True)
    assert (sorted(done.stdout.split()), done.stderr) == (["cuda10.2", "cuda10.2-devel"], "")
