import hashlib
import json
import os
import time

import pytest

from gpurig.commands.clean import clean
from gpurig.findings import BadInput, ToolFailed
from gpurig.image.entries import file
from gpurig.layers.cache import cached_layer, save_layer
from tests.support.running import NO_ENGINE, gpurig
from tests.unit.store.test_leftovers import killed_afterwards

NAMES = {name: hashlib.sha256(name.encode()).hexdigest() for name in ("old", "new")}
OLD, NEW = NAMES.values()
LEFTOVERS = {f"tmp/gpurig-{OLD[:32]}/a", f"downloads/{NEW}", f"layers/.gpurig-{OLD[:32]}.partial"}
OLD_LAYER = {f"layers/{OLD}.tar", f"layers/{OLD[::-1]}.json", f"packed/{OLD}.tar.zst", "uv/a/b"}
NEW_LAYER = {f"layers/{NEW}.tar", f"layers/{NEW[::-1]}.json", "rattler/a", "rattler/old"}
DOWNLOADS = {f"store/{OLD}", f"store/{NEW}"}
KEPT = {"installers/a.json", "thesis/old.tex", "store/notes", "tmp/mine", "old.txt"}


@pytest.fixture(autouse=True)
def filled(empty_cache, monkeypatch):
    """1,000 bytes in each file."""
    monkeypatch.setenv("DOCKER_HOST", NO_ENGINE["DOCKER_HOST"])
    for name in LEFTOVERS | OLD_LAYER | NEW_LAYER | DOWNLOADS | KEPT:
        path = empty_cache / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps({"digest": f"sha256:{path.stem[::-1]}"[:71]}).ljust(1000))
        # The new layer's tar is old too: its record says when it was last used.
        if name in OLD_LAYER or "old" in name or name.endswith((OLD, ".tar")):
            make_old(path)


def make_old(path):
    os.utime(path, (0, time.time() - 40 * 86400))


def left(cache):
    return {str(it.relative_to(cache)) for it in cache.rglob("*") if it.is_file()} - {"in-use.lock"}


@pytest.mark.parametrize(
    ("days", "max_size", "everything", "expected"),
    [
        ("30", None, False, NEW_LAYER | DOWNLOADS),
        ("45 days", None, False, OLD_LAYER | NEW_LAYER | DOWNLOADS),
        ("0", None, False, DOWNLOADS),
        ("45", "11 kB", False, NEW_LAYER | DOWNLOADS),
        ("45", "7K", False, DOWNLOADS),
        ("45", "5.9KiB", False, {f"store/{NEW}"}),
        ("45", "0", False, set()),
        ("45", None, True, set()),
    ],
)
def test_what_stays(empty_cache, days, max_size, everything, expected):
    cleaned = clean(days, max_size, everything, dry=False)
    assert left(empty_cache) == expected | KEPT
    assert sum(it.size - it.removed for it in cleaned.folders) == 1000 * len(expected | KEPT)


def test_using_a_layer_keeps_it(empty_cache):
    for key in "ab":
        save_layer("os", key * 64, [file(key, "")])
    for path in empty_cache.glob("layers/*"):
        make_old(path)
    assert cached_layer("os", "a" * 64)
    clean("30", None, False, dry=False)
    assert [bool(cached_layer("os", key * 64)) for key in "ab"] == [True, False]


def test_links_are_not_followed(empty_cache, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/a").write_text("a")
    for link in ("uv/link", "packed/link", f"tmp/gpurig-{NEW[:32]}"):
        (empty_cache / link).symlink_to(tmp_path / "mine")
    clean("30", None, True, dry=False)
    assert os.listdir(tmp_path / "mine") == ["a"]


@pytest.mark.parametrize(
    "flags", [("-1", None, False), ("30", "20", False), ("30", "big", False), ("30", "1G", True)]
)
def test_bad_flag_removes_nothing(empty_cache, flags):
    with pytest.raises(BadInput):
        clean(*flags, dry=False)
    assert len(left(empty_cache)) == 18


def test_cache_in_use_is_shown_but_not_trimmed(empty_cache):
    with killed_afterwards("from gpurig.store.cache import cache_folder as f\npause(f('store'))"):
        with pytest.raises(ToolFailed, match="Another gpurig is using"):
            clean("30", None, True, dry=False)
        shown = gpurig("--dry", "clean", "--json").succeeded().json
    assert (shown["size"], shown["removed"], len(left(empty_cache))) == (18_000, 7_000, 18)
    assert {"name": "packed", "size": 1000, "removed": 1000} in shown["folders"]
    printed = gpurig("clean").succeeded().stdout.splitlines()
    assert printed[0] == f"Removed 7.0 kB of the 18.0 kB in {empty_cache}."
