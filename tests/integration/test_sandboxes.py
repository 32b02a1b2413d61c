from contextlib import nullcontext
from functools import partial

import pytest

from gpurig.image.engine import OWNER, Engine
from gpurig.image.entries import symlink
from gpurig.image.oci import memory_layer
from gpurig.image.owners import own_name
from gpurig.image.whiteouts import whiteout_entry
from gpurig.layers.build import build_layers
from gpurig.layers.lock_sandbox import LockSandbox
from gpurig.layers.plan import os_plan
from gpurig.lock.debian import solve_debian
from gpurig.progress import Progress
from gpurig.sandbox import container
from gpurig.sandbox.base import Job
from gpurig.sandbox.chroot import can_isolate
from gpurig.sandbox.machine import Machine
from gpurig.store.store import Store
from tests.support.busy_package import ODD_NAMES, busy_changes
from tests.support.running import default_lock, needs_root


@pytest.mark.parametrize("kind", ["docker", pytest.param("chroot", marks=needs_root)])
def test_sandbox_is_cut_off_and_arguments_stay_text(engine, kind, tmp_path, monkeypatch):
    if kind == "chroot" and not can_isolate():
        pytest.skip("namespaces are not allowed here")
    monkeypatch.setenv("BUILDERS_SECRET", "leaked")
    sandbox, lock = Machine(kind, Progress()).sandbox, default_lock()
    [base] = build_layers([os_plan(lock)], lock, Store(Progress()), lambda: sandbox)
    script = tmp_path / "script.sh"
    script.write_text("""
        echo "$1" "$(hostname)" "${BUILDERS_SECRET-clean}" "$(grep -c . /proc/net/route)"
        cp /gpurig-input/given /made
        echo said >&2; exit 5
    """)
    with sandbox.run(Job(base, script, {"given": b"input"}, ["$(id); `id`"])) as outcome:
        [made] = [entry for entry in outcome.files() if entry.path == "made"]
        with made.open() as content:
            assert content.read() == b"input"
    done = outcome.process
    # The routing table holds at most its heading.
    assert done.stdout in [f"$(id); `id` gpurig clean {lines}\n" for lines in (0, 1)]
    assert (done.returncode, done.stderr) == (5, "said\n")


def test_sandbox_gives_the_same_files_with_and_without_volumes(engine, tmp_path, monkeypatch):
    sandbox, lock = Machine("docker", Progress()).sandbox, default_lock()
    [base] = build_layers([os_plan(lock)], lock, Store(Progress()), lambda: sandbox)
    script = tmp_path / "script.sh"
    script.write_text("echo new >/usr/made; chown 7:8 /usr/made; rm /usr/bin/yes; chmod 711 /var")
    seen = []
    for has_volumes in (True, False):
        monkeypatch.setattr(Engine, "stores_through_fuse", has_volumes)
        with sandbox.run(Job(base, script, {}, may_split=True)) as outcome:
            seen.append({it.path: it for it in outcome.files() if not it.path.startswith("etc/")})
    assert seen[0] == seen[1]
    assert (seen[0]["usr/made"].uid, seen[0]["var"].mode) == (7, 0o711)
    assert "usr/bin/yes" not in seen[0]


def test_full_disk_during_the_copy_out_does_not_block_the_engine(engine, tmp_path, monkeypatch):
    impatient, lock = Engine(), default_lock()
    sandbox = container.ContainerSandbox(impatient)
    [base] = build_layers([os_plan(lock)], lock, Store(Progress()), lambda: sandbox)
    impatient.client.api.timeout = 60
    (tmp_path / "root.tar").symlink_to("/dev/full")
    (tmp_path / "script.sh").write_text("true")
    monkeypatch.setattr(container, "scratch", lambda: nullcontext(tmp_path))
    job = Job(base, tmp_path / "script.sh", {}, output="usr")
    with pytest.raises(OSError, match="No space left"), sandbox.run(job) as outcome:
        outcome.files()
    assert not engine.client.api.containers(all=True, filters={"label": f"{OWNER}={own_name()}"})


@pytest.mark.parametrize("kind", ["docker", pytest.param("chroot", marks=needs_root)])
def test_apt_layer_has_every_kind_of_change(engine, kind):
    sandbox, lock = Machine(kind, Progress()).sandbox, default_lock()
    system = build_layers([os_plan(lock)], lock, Store(Progress()), lambda: sandbox)
    cuda = memory_layer("cuda", [symlink("usr/local/cuda/lib64/liba.so", "/liba.so.1")])
    found = {path: it for path, (it, _) in busy_changes(system, [cuda], sandbox).items()}
    expected = {"etc/issue", "usr/bin/tac2", "usr/share/moved/motd"}
    expected |= {"usr/share/.wh.common-licenses", "usr/share/.wh.base-files"}
    assert expected | {f"etc/odd/{it}" for it in ODD_NAMES} <= found.keys()
    assert (found["srv"].mode, found["usr/bin/yes"].uid) == (0o711, 7)
    assert found["usr/share/pixmaps"].kind == "file"
    assert not found.keys() & {"etc/profile", "usr/bin/tac", "gpurig-output"}


@pytest.mark.parametrize("kind", ["docker", pytest.param("chroot", marks=needs_root)])
def test_apt_does_not_see_what_a_lower_layer_deleted(engine, kind):
    sandbox, lock = Machine(kind, Progress()).sandbox, default_lock()
    [base] = build_layers([os_plan(lock)], lock, Store(Progress()), lambda: sandbox)
    deleting = memory_layer("apt", [whiteout_entry("usr/share/base-files/motd")])
    cuda = memory_layer("cuda", [symlink("usr/local/cuda/lib64/liba.so", "/liba.so.1")])
    moved = [it for it in busy_changes([base, deleting], [cuda], sandbox) if "/moved/" in it]
    assert "usr/share/moved/profile" in moved
    assert not [it for it in moved if "motd" in it]


def test_apt_solves_alike_whatever_base_it_expects(engine, tiny_env, monkeypatch):
    for name, value in tiny_env.items():
        monkeypatch.setenv(name, value)
    store, lock = Store(Progress()), default_lock()
    run = partial(LockSandbox(store, Machine("docker", Progress())).run_on_base, lock)
    right = solve_debian(("small",), False, lock.debian, store, run)
    assert right.base == lock.debian.base
    assert [deb.name for deb in right.extra] == ["libsmall", "small"]
    # The guess succeeds with this base too, but brings a package that nothing asks for.
    stray = right.extra[0].model_copy(update={"name": "other"})
    wrong = right.model_copy(update={"base": (*right.base, stray)})
    assert solve_debian(("small",), False, wrong, store, run) == right
