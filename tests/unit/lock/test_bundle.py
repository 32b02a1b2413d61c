import hashlib
import io
import json
import os
import tarfile

import pytest

from gpurig.findings import BadInput
from gpurig.lock.bundle import open_bundle, write_bundle
from gpurig.lock.model import PinnedFile
from gpurig.progress import Progress
from gpurig.spec.dotfiles import Dotfile
from gpurig.store.store import Store
from tests.support.python_repos import tar_bytes
from tests.support.running import NO_ENGINE, default_lock, gpurig

CONTENT = b"a package"
PIN = PinnedFile("a.deb", len(CONTENT), hashlib.sha256(CONTENT).hexdigest())
DOTFILES = [Dotfile(".bin/é", b"#!/bin/sh\n", True), Dotfile(".vimrc", b"set number\n", False)]


@pytest.fixture
def written(tmp_path):
    store, path = Store(Progress()), tmp_path / "a.tar"
    assert store.add(PIN, io.BytesIO(CONTENT))
    write_bundle(path, "my-env", default_lock(), DOTFILES, [PIN], store)
    store.path(PIN).unlink()
    return path


def members(path):
    with tarfile.open(path) as archive:
        return {it.name: archive.extractfile(it).read() for it in archive}


def test_bundle_reads_back(written):
    store = Store(Progress())
    with open_bundle(written) as bundle:
        assert (bundle.name, bundle.lock, bundle.dotfiles) == ("my-env", default_lock(), DOTFILES)
        bundle.fill(store, [PIN])
    assert store.path(PIN).read_bytes() == CONTENT
    assert json.loads(members(written)["bundle.json"])["format"] == 1


def with_index(files, **changes):
    return files | {"bundle.json": json.dumps(json.loads(files["bundle.json"]) | changes)}


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda it: it | {f"store/{PIN.sha256}": "another"}, "a.deb does not match its sha256"),
        (lambda it: {k: v for k, v in it.items() if v != CONTENT}, "it lacks a.deb"),
        (lambda it: it | {"dotfiles/.vimrc": ""}, ".vimrc does not match its sha256"),
        (lambda it: it | {"bundle.json": "[]"}, "bundle.json is damaged"),
        (lambda it: it | {"bundle.json": "{"}, "not a sound bundle"),
        (lambda it: {"manifest.json": "[]"}, "it lacks bundle.json"),
        (lambda it: with_index(it, format=3), "has format 3"),
        (lambda it: with_index(it, name="../up"), "bundle.json is damaged"),
        (lambda it: it | {"dotfiles/../../x": "x"}, "points outside"),
        (lambda it: it | {f"store/{PIN.sha256}": ("link", "/etc/passwd")}, "is a link"),
    ],
)
def test_damaged_bundle_is_refused(written, empty_cache, damage, reason):
    written.write_bytes(tar_bytes(damage(members(written))))
    with pytest.raises(BadInput, match=reason), open_bundle(written) as bundle:
        bundle.fill(Store(Progress()), [PIN])
    assert os.listdir(empty_cache / "store") == os.listdir(empty_cache / "tmp") == []


def test_bundle_that_is_cut_off_anywhere_is_refused(written):
    whole = written.read_bytes()
    end = whole.rindex(CONTENT) + len(CONTENT)
    for length in [*range(0, end, 3001), end - 1, end - 300]:
        written.write_bytes(whole[:length])
        with pytest.raises(BadInput, match="not a sound"), open_bundle(written) as bundle:
            bundle.fill(Store(Progress()), [PIN])


@pytest.mark.parametrize("command", ["bundle", "sbom"])
def test_dry_run_makes_nothing_and_no_lock_is_overwritten(tmp_path, command):
    options = {"cwd": tmp_path, "env": NO_ENGINE}
    assert "Would " in gpurig("--dry", command, **options).succeeded().stdout
    assert gpurig(command, "--output", "gpurig.lock", **options).status == 2
    assert os.listdir(tmp_path) == []


def test_a_plain_tar_travels_compressed(tmp_path):
    store, content = Store(Progress()), bytes(10**6)
    pin = PinnedFile("base.tar", len(content), hashlib.sha256(content).hexdigest())
    store.add(pin, io.BytesIO(content))
    write_bundle(path := tmp_path / "a.tar", "a", default_lock(), [], [pin], store)
    store.path(pin).unlink()
    with open_bundle(path) as bundle:
        bundle.fill(store, [pin])
    assert (store.path(pin).read_bytes(), path.stat().st_size < 200_000) == (content, True)
