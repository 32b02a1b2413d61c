"""Whole builds of the tiny spec that meet a fault. The next build must be right, and tidy."""

import json
import random
import re
import shutil
import subprocess
import time
from contextlib import suppress
from types import SimpleNamespace

import pytest

from gpurig.image.archive import checked_archive
from gpurig.lock.file import read_lock
from tests.support.engine_proxy import failing_engine
from tests.support.faults import Builds, flip_a_byte
from tests.support.running import gpurig, needs_root

CHROOT = ("--sandbox", "chroot", "--output", "image.tar")
SANDBOXES = pytest.mark.parametrize(
    "flags",
    [("--output", "image.tar"), pytest.param(CHROOT, marks=needs_root)],
    ids=["docker", "chroot"],
)


@pytest.fixture(scope="module")
def sound(locked_tiny_project, tiny_mirrors, engine, new_tag, tmp_path_factory):
    """A build from nothing that meets no fault."""
    cache, start = tmp_path_factory.mktemp("sound"), time.monotonic()
    result = Builds(locked_tiny_project, cache, tiny_mirrors, engine, new_tag, None).run()
    layers = result.succeeded().json["layers"]
    tars = {it["name"]: f"layers/{it['digest'].removeprefix('sha256:')}.tar" for it in layers}
    seconds = time.monotonic() - start
    return SimpleNamespace(cache=cache, id=result.json["id"], tars=tars, seconds=seconds)


@pytest.fixture
def builds(sound, tiny_project, tiny_mirrors, engine, new_tag, tmp_path):
    return Builds(tiny_project, tmp_path / "cache", tiny_mirrors, engine, new_tag, sound.id)


def only_the_os(builds, sound):
    """Spares a test the one slow layer."""
    builds.copy_from(sound.cache, "layers")
    for name, tar in sound.tars.items():
        if name != "os":
            (builds.cache / tar).unlink(missing_ok=True)


def one_error(ran):
    """What the doctor adds comes first."""
    assert ran.status == 3, ran.stdout + ran.stderr
    return ran.errors[-1]


@SANDBOXES
def test_kill_9_at_random_points(builds, sound, flags):
    """Each build gets a little further, since what was finished is kept."""
    chance, killed = random.Random(9), 0
    for longest in (0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1, 0.3, 0.15, 0.1):
        with builds.started(*flags) as build, suppress(subprocess.TimeoutExpired):
            build.wait(chance.uniform(0.5, 1) * longest * sound.seconds)
        assert build.returncode in (0, -9)
        killed += build.returncode == -9
        if (builds.project / "image.tar").exists():
            with checked_archive(builds.project / "image.tar") as image:
                assert image.id == sound.id
    assert killed >= 3
    builds.assert_recovers(*flags)


@pytest.mark.parametrize("step", ["cuda", "python", "apt", "small-wheels", "Writing", "Loading"])
def test_kill_9_in_each_step(builds, sound, step):
    only_the_os(builds, sound)
    with builds.started("--output", "image.tar") as build:
        assert any(step in line for line in build.stderr)
        time.sleep(0.03)
    assert build.returncode == -9
    builds.assert_recovers("--output", "image.tar")


def test_clean_removes_what_a_killed_build_left(builds, sound):
    only_the_os(builds, sound)
    with builds.started() as build:
        while len(builds.in_engine()) < 2:  # Its sandbox: an image and a container.
            assert build.poll() is None
            time.sleep(0.05)
        busy = gpurig("clean", "--all", "--json", env=builds.env)
        assert one_error(busy)["code"] == "cache-busy"
    assert list(builds.cache.glob("tmp/*"))
    gpurig("clean", env=builds.env).succeeded()
    builds.assert_tidy()
    assert (builds.cache / sound.tars["os"]).exists()


def test_two_builds_at_once(builds, sound, tiny_mirrors):
    tiny_mirrors.server.requests.clear()
    with builds.started("--output", "a.tar") as one, builds.started("--output", "a.tar") as other:
        printed = [build.communicate()[0] for build in (one, other)]
    assert [json.loads(it).get("id") for it in printed] == [sound.id] * 2, printed
    debs = [name for name, _ in tiny_mirrors.server.requests if name.endswith(".deb")]
    assert len(debs) == len(set(debs)) > 80
    with checked_archive(builds.project / "a.tar") as image:
        assert image.id == sound.id
    builds.assert_tidy()


@pytest.fixture
def small_disk(tmp_path):
    """Yields a function that sets the size of a file system of our own."""
    disk = tmp_path / "cache"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2g", "tmpfs", disk], check=True)

    def leave_free(megabytes):
        size = shutil.disk_usage(disk).used + max(4096, int(megabytes * 1e6))
        subprocess.run(["mount", "-o", f"remount,size={size}", disk], check=True)

    try:
        yield leave_free
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


@needs_root
@SANDBOXES
def test_full_disk(small_disk, builds, flags):
    """It fills a little later each time: in a download, the seed, the sandbox, a layer."""
    problems = []
    for megabytes in (0, 5, 40, 150, 250, 320, 400):
        small_disk(megabytes)
        ran = builds.run(*flags)
        if ran.status:
            problems.append(one_error(ran)["problem"])
            assert list(builds.cache.glob("tmp/*")) == builds.in_engine() == []
    assert len(problems) >= 4
    assert all("No space left" in problem for problem in problems), problems
    small_disk(2000)
    builds.assert_recovers(*flags)


@needs_root
def test_full_disk_keeps_the_old_archive(small_disk, builds, sound):
    """The layers are first compressed into the cache, and then written to the archive."""
    builds.copy_from(sound.cache, "layers")
    (archive := builds.cache / "image.tar").write_text("old")
    for megabytes, full in ((10, builds.cache / "tmp"), (50, archive)):
        small_disk(megabytes)
        error = one_error(builds.run("--output", archive))
        assert (error["code"], str(full) in error["problem"]) == ("disk-full", True), error
        assert archive.read_text() == "old"
        builds.assert_tidy()


def test_corrupt_downloads_and_records_are_made_again(builds, sound):
    builds.copy_from(sound.cache, "store")
    only_the_os(builds, sound)
    lock = read_lock(builds.project / "gpurig.lock")
    for pin in (*lock.conda.packages, *lock.pypi.wheels, *lock.debian.extra):
        flip_a_byte(builds.cache / "store" / pin.sha256)
    records = sorted(builds.cache.glob("layers/*.json"))
    others = [it for it in records if sound.tars["os"][7:-4] not in it.read_text()]
    for record, junk in zip(others, ["", "[]", '{"digest": 1}', "\0" * 90], strict=False):
        record.write_text(junk)
    assert one_error(builds.run("--offline"))["code"] == "offline"
    builds.assert_recovers()


def test_truncated_layer_is_rebuilt(builds, sound):
    builds.copy_from(sound.cache, "store", "layers")
    (builds.cache / sound.tars["python"]).write_bytes(b"")
    assert "Building layer python" in builds.assert_recovers().stderr


@pytest.mark.parametrize("lacking", [None, "small-wheels"], ids=["exported", "built-upon"])
def test_layer_that_rots_unseen_is_never_used(builds, sound, lacking):
    builds.copy_from(sound.cache, "store", "layers")
    flip_a_byte(builds.cache / sound.tars["python"])
    if lacking:
        (builds.cache / sound.tars[lacking]).unlink()
    assert one_error(builds.run("--output", "image.tar"))["code"] == "cache-corrupt"
    assert not (builds.project / "image.tar").exists()
    builds.assert_recovers("--output", "image.tar")


@pytest.fixture
def served(builds, tiny_mirrors):
    """The mirror's faults, and a file of each kind there."""
    lock = read_lock(builds.project / "gpurig.lock")
    python, wheel = lock.conda.package("python"), lock.wheel("tree")
    files = [
        f"debian/{lock.debian.extra[0].file}",
        f"conda-forge/{python.subdir}/{python.file}",
        f"simple/tree/{wheel.file}",
    ]
    yield tiny_mirrors.server.faults, files
    tiny_mirrors.server.faults.clear()


@pytest.mark.parametrize("fault", ["corrupt", "cut", 429, "stall"])
def test_mirror_that_fails_once(builds, sound, served, fault):
    only_the_os(builds, sound)
    faults, files = served
    faults |= {name: [fault] for name in files}
    builds.assert_recovers()
    assert not any(faults[name] for name in files)


@pytest.mark.parametrize(("fault", "cause"), [("corrupt", "its sha256 is"), (429, "HTTP 429")])
def test_mirror_that_keeps_failing(builds, sound, served, fault, cause):
    only_the_os(builds, sound)
    faults, [deb, *_] = served
    faults[deb] = [fault] * 20
    error = one_error(builds.run())
    assert error["code"] == "download-failed"
    assert deb in error["problem"]
    assert cause in error["problem"]
    faults.clear()
    builds.assert_recovers()


def nth(number, *patterns):
    seen = []

    def is_fatal(request):
        seen.extend([request] * all(re.search(it, request) for it in patterns))
        return len(seen) >= number

    return is_fatal


@pytest.mark.parametrize(
    ("request_", "bytes_more"),
    [
        ((1, "/containers/create"), 0),
        ((1, "PUT", "/archive"), 5_000_000),
        ((1, "/wait"), 300),
        ((1, "/logs"), 0),
        ((1, "GET", "/export|/archive"), 50_000),
        ((1, "DELETE", "/containers/"), 0),
        ((2, "/images/load"), 5_000),
    ],
    ids=["create", "copy-in", "wait", "logs", "copy-out", "remove", "load"],
)
def test_engine_that_goes_away(builds, sound, request_, bytes_more):
    only_the_os(builds, sound)
    with failing_engine(nth(*request_), bytes_more) as proxy:
        error = one_error(builds.run(env=proxy.env))
        assert proxy.gone.is_set()
    assert error["code"] == "engine-failed"
    assert error["problem"].endswith("the connection was lost.")
    builds.assert_recovers()
