"""Times what `gpurig run` adds to `docker run`, and what 50,000 unchanged files add to a build.

Exits with 1 if a target is missed. It needs Docker and git.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROUNDS, FILES = 9, 50_000
MOST_ADDED_SECONDS, MOST_TIMES_GIT = 0.3, 2
GPURIG = str(Path(sys.executable).with_name("gpurig"))
SPEC = "extends: cuda10.2\ntorch: none\ntvm: none\npip: [none]\n"
BARE, BIG = "gpurig-benchmark-bare", "gpurig-benchmark-big"
BUILD = [GPURIG, "build-image", "--no-verify"]
COMMANDS = {
    "docker run": (BARE, ["docker", "run", "--rm", f"gpurig:{BARE}", "true"]),
    "gpurig run": (BARE, [GPURIG, "run", "true"]),
    "build without files": (BARE, BUILD),
    "build with files": (BIG, BUILD),
    "git status": (BIG, ["git", "status"]),
}


def write_projects(work):
    for name, text in ((BARE, SPEC), (BIG, SPEC + "files: [.]\n")):
        (work / name).mkdir()
        (work / name / "gpurig.yaml").write_text(text)
    for number in range(FILES):
        (folder := work / BIG / f"part{number // 100}").mkdir(exist_ok=True)
        (folder / f"{number}.txt").write_text(f"{number}\n")
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.org", "-c", "gc.auto=0"]
    for step in (["init"], ["add", "."], ["commit", "--message=files"]):
        subprocess.run([*git, *step], cwd=work / BIG, check=True, capture_output=True)


def seconds(command, folder):
    started = time.perf_counter()
    done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
    assert done.returncode == 0, done.stderr
    return time.perf_counter() - started


def main():
    times = {name: [] for name in COMMANDS}
    with tempfile.TemporaryDirectory() as folder:
        write_projects(work := Path(folder))
        try:
            for name in (BARE, BIG):
                print(f"first build of {name}: {seconds(BUILD, work / name):.1f} s")
            # The commands take turns, so that a busy moment slows them all alike.
            for _ in range(ROUNDS):
                for name, (project, command) in COMMANDS.items():
                    times[name].append(seconds(command, work / project))
        finally:
            subprocess.run(
                ["docker", "rmi", f"gpurig:{BARE}", f"gpurig:{BIG}"], capture_output=True
            )
    medians = {name: statistics.median(taken) for name, taken in times.items()}
    for name, median in medians.items():
        print(f"{name}: {median:.3f} s")
    added = medians["gpurig run"] - medians["docker run"]
    ratio = (medians["build with files"] - medians["build without files"]) / medians["git status"]
    print(f"run adds {added:.2f} s, against at most {MOST_ADDED_SECONDS}")
    print(f"the files add {ratio:.1f} times git status, against at most {MOST_TIMES_GIT}")
    return added > MOST_ADDED_SECONDS or ratio > MOST_TIMES_GIT


if __name__ == "__main__":
    sys.exit(main())
