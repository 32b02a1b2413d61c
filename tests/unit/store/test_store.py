import hashlib
import random
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from gpurig.findings import ToolFailed
from gpurig.progress import Progress
from gpurig.store import http
from gpurig.store.cache import atomic_write
from gpurig.store.store import Store

CONTENT = random.Random(0).randbytes(1024 * 1024)


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(http, "FIRST_PAUSE_SECONDS", 0.001)


@pytest.fixture
def store():
    return Store(Progress())


def publish(server, name="a", content=CONTENT):
    (server.folder / name).write_bytes(content)
    return SimpleNamespace(file=name, size=len(content), sha256=hashlib.sha256(content).hexdigest())


def at(*mirrors):
    return lambda files: {it.sha256: [f"{url}/{it.file}" for url in mirrors] for it in files}


@pytest.mark.parametrize(
    ("faults", "offsets"),
    [
        ([], [0]),
        ([503, 429], [0, 0, 0]),
        (["cut", "cut"], [0, 524288, 786432]),
        (["cut", "whole"], [0, 524288]),
        (["corrupt"], [0, 0]),
        (["cut", "corrupt"], [0, 524288, 0]),
    ],
)
def test_download_recovers(server, store, faults, offsets):
    pinned = publish(server)
    server.faults["a"] = faults
    store.ensure([pinned], at(server.url))
    assert store.path(pinned).read_bytes() == CONTENT
    assert [offset for _, offset in server.requests] == offsets


def test_stalled_download_resumes(server, store, monkeypatch):
    monkeypatch.setattr(http, "STALL_SECONDS", 1)
    server.faults["a"] = ["stall"]
    store.ensure([publish(server)], at(server.url))
    assert server.requests == [("a", 0), ("a", 524288)]


def test_next_run_resumes(server, store):
    pinned = publish(server)
    server.faults["a"] = ["cut", 404]
    with pytest.raises(ToolFailed, match="HTTP 404"):
        store.ensure([pinned], at(server.url))
    store.ensure([pinned], at(server.url))
    assert server.requests[-1] == ("a", 524288)
    assert store.path(pinned).read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("faults", "served", "cause"),
    [
        ([500] * 5, CONTENT, "HTTP 500, 5 times"),
        ([], CONTENT[::-1], "its sha256 is"),
        ([], CONTENT * 2, "more than the 1,048,576 bytes"),
    ],
    ids=["down", "wrong", "endless"],
)
def test_bad_mirror_is_named_and_nothing_is_kept(server, store, faults, served, cause):
    pinned = publish(server)
    publish(server, content=served)
    server.faults["a"] = faults
    with pytest.raises(ToolFailed, match=cause) as raised:
        store.ensure([pinned], at(server.url.replace("//", "//me:s3cret@")))
    assert f"{server.url}/a" in str(raised.value)
    assert "s3cret" not in str(raised.value)
    assert not store.path(pinned).exists()


def test_next_mirror_is_tried(server, store):
    pinned = publish(server)
    store.ensure([pinned], at(f"{server.url}/gone", server.folder.as_uri()))
    assert store.path(pinned).read_bytes() == CONTENT


def test_stored_file_is_checked_before_use(server, store):
    pinned = publish(server)
    store.ensure([pinned], at(server.url))
    store.ensure([pinned], lambda files: pytest.fail("it asked for addresses"))
    store.path(pinned).write_bytes(CONTENT[::-1])
    with pytest.raises(ToolFailed, match="lacks 1 of"):
        Store(Progress(), offline=True).ensure([pinned], at(server.url))
    store.ensure([pinned], at(server.url))
    assert store.path(pinned).read_bytes() == CONTENT


def test_file_of_unknown_size_is_measured_once(server, store):
    pinned, url = publish(server), f"{server.url}/a"
    with pytest.raises(ToolFailed, match="its sha256 is"):
        store.adopt("a", url, "0" * 64)
    assert store.adopt("a", url, None) == (pinned.sha256, pinned.size)
    server.requests.clear()
    assert store.adopt("a", url, pinned.sha256) == (pinned.sha256, pinned.size)
    assert server.requests == []


def test_downloads_overlap_and_report_progress(server):
    done = {}

    class Recording(Progress):
        @contextmanager
        def transfer(self, name, size):
            yield lambda count: done.update({name: count})

    all_asked = threading.Barrier(3, timeout=20)
    files = [publish(server, name, name.encode() * 10) for name in "abc"]
    server.faults.update({name: [all_asked.wait] for name in "abc"})
    Store(Recording()).ensure(files, at(server.url))
    assert not all_asked.broken
    assert done == dict.fromkeys("abc", 10)


def test_failure_does_not_wait_for_a_stalled_download(server, store):
    files = [publish(server, name, name.encode()) for name in "ab"]
    stalled, released = threading.Event(), threading.Event()
    server.faults["a"] = [lambda: (stalled.set(), server.closing.wait(30), released.set())]
    server.faults["b"] = [lambda: stalled.wait(30)]
    (server.folder / "b").unlink()
    with pytest.raises(ToolFailed, match="HTTP 404"):
        store.ensure(files, at(server.url))
    assert not released.is_set()


def test_failed_write_keeps_the_old_file(tmp_path):
    (tmp_path / "x").write_text("old")

    def write_half():
        with atomic_write(tmp_path / "x") as file:
            file.write(b"new")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_half()
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"x": "old"}
