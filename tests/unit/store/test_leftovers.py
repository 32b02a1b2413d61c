"""What a killed gpurig leaves is removed by the next, and what a living one holds is not."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from gpurig.findings import ToolFailed
from gpurig.image.engine import OWNER
from gpurig.image.entries import file
from gpurig.image.owners import has_died, own_name
from gpurig.layers import cache as layer_cache
from gpurig.store.cache import atomic_write, scratch
from tests.support.faults import flip_a_byte


@contextmanager
def killed_afterwards(code):
    """Yields what the code has printed by the time that it calls `pause`."""
    prelude = "import time\ndef pause(*said): print(*said, flush=True); time.sleep(600)\n"
    with subprocess.Popen([sys.executable, "-c", prelude + code], stdout=subprocess.PIPE) as child:
        try:
            yield child.stdout.readline().decode().split()
        finally:
            child.kill()


def test_scratch_folder_and_half_written_file(tmp_path, empty_cache):
    def work():
        with scratch(), atomic_write(tmp_path / "out") as output:
            output.write(b"whole")
        return len(os.listdir(empty_cache / "tmp")), len(list(tmp_path.glob(".*.partial")))

    code = f"""
from pathlib import Path
from gpurig.store.cache import atomic_write, scratch
with scratch() as folder, atomic_write(Path("{tmp_path}/out")):
    (folder / "link").symlink_to("{tmp_path}")
    (folder / "read-only/inner").mkdir(parents=True)
    (folder / "read-only").chmod(0o500)
    pause()
"""
    with killed_afterwards(code):
        assert work() == (2, 1)
    assert work() == (0, 0)
    assert (tmp_path / "out").read_text() == "whole"


def test_only_an_owner_seen_to_be_dead_counts_as_dead():
    with killed_afterwards("from gpurig.image.owners import own_name\npause(own_name())") as [name]:
        assert not has_died(name)
    place, pid, started = own_name().split("-")
    assert has_died(name)
    assert has_died(f"{place}-{pid}-{int(started) - 1}")  # Its number is ours now.
    elsewhere = name.replace(place, "0" * 16)
    assert not any(map(has_died, [own_name(), elsewhere, "", "latest", f"{place}-0-1"]))


def test_engine_is_swept_of_a_dead_gpurigs_things_only(engine):
    code = """
from gpurig.image.engine import Engine
from gpurig.image.entries import file
from gpurig.image.oci import make_image, memory_layer
engine, image = Engine(), make_image([memory_layer("a", [file("a", str(time.time()))])], {})
with engine.loaded(image) as tag, engine.container(tag, ["a"]) as container:
    pause(tag, container.labels["io.gpurig.owner"])
"""
    api = engine.client.api

    def left():
        engine.sweep()
        containers = api.containers(all=True, filters={"label": f"{OWNER}={owner}"})
        return len(containers), len(api.images(name=tag))

    with killed_afterwards(code) as [tag, owner]:
        assert left() == (1, 1)
    with ThreadPoolExecutor() as pool:  # As by two builds at once.
        assert list(pool.map(lambda _: left(), range(2))) == [(0, 0)] * 2


def test_layer_is_checked_when_it_is_read(empty_cache, monkeypatch):
    layer_cache.save_layer("os", "0" * 64, [file("a", "content")])
    flip_a_byte(next(empty_cache.glob("layers/*.tar")))
    monkeypatch.setattr(layer_cache, "_proven", set())  # As in a later process.
    with pytest.raises(ToolFailed, match="layer os was corrupt"):
        layer_cache.cached_layer("os", "0" * 64).open()
    assert layer_cache.cached_layer("os", "0" * 64) is None
