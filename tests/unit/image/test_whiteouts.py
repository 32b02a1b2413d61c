"""Every reader of layers must draw the same file system from the same whiteouts."""

import io
import json
import posixpath
import random

import pytest

from gpurig.audit.reading.members import read_layer
from gpurig.audit.tree import Tree
from gpurig.host.manifest import manifest_bytes
from gpurig.image.base_image import merged_entries, text_of
from gpurig.image.entries import directory, file, read_folder, symlink
from gpurig.image.oci import memory_layer
from gpurig.image.unpack import unpack
from gpurig.image.whiteouts import Whiteout, read_whiteout, whiteout_entry
from gpurig.layers.environment import IMAGE_LAYOUT

# The host's manifest lists only this folder.
TOP = "opt/gpurig"
# One name sorts ahead of the whiteouts in a tar, and one has their prefix in its middle.
NAMES = ("+a", "b", "c.wh.d")


def random_entries(chance, folder, depth=3):
    if chance.random() < 0.15:
        yield file(f"{folder}/.wh..wh..opq", "")
    for name in NAMES:
        path, kind = f"{folder}/{name}", chance.choice(["dir", "dir", "file", "link", None])
        if chance.random() < 0.2:
            yield whiteout_entry(path)
        if kind == "file":
            yield file(path, "")
        elif kind == "link":
            yield symlink(path, f"/{TOP}/{chance.choice(NAMES)}")
        elif kind == "dir":
            yield directory(path)
            yield from random_entries(chance, path, depth - 1) if depth > 1 else ()


def unpacked(layers, root):
    for layer in layers:
        with layer.entries() as entries:
            unpack(entries, root, keep_owners=False)
    return {it.path: it.kind == "dir" for it in read_folder(root / TOP, TOP)}


def merged(layers):
    with merged_entries(layers) as files:
        return {path: it.kind == "dir" for path, it in files.items() if path.startswith(f"{TOP}/")}


def audited(layers):
    tree = Tree()
    for layer in layers:
        with layer.open() as content:
            tree.add_layer(read_layer(io.BufferedReader(content)))
    found, pending = {}, [TOP]
    while pending:
        folder = pending.pop()
        for path in (posixpath.join(folder, name) for name in tree.names(folder)):
            found[path] = tree.folder(path) == f"/{path}"
            pending += [path] if found[path] else []
    return found


def on_a_host(layers):
    listings = []
    for layer in layers:
        with layer.entries() as entries:
            listings.append({it.path: [it.kind, it.mode, it.size, "", None] for it in entries})
    files = json.loads(manifest_bytes(IMAGE_LAYOUT, [], listings))["files"]
    return {path[1:]: row[0] == "dir" for path, row in files.items() if f"/{TOP}/" in path}


def views(layers, root):
    """Return each reader's view, as a map from a path to whether it is a folder."""
    return [unpacked(layers, root), merged(layers), audited(layers), on_a_host(layers)]


@pytest.mark.parametrize("seed", range(40))
def test_readers_agree_on_random_layers(tmp_path, seed):
    chance = random.Random(seed)
    layers = [memory_layer("a", [directory(TOP), *random_entries(chance, TOP)]) for _ in range(4)]
    first, *others = views(layers, tmp_path / "root")
    assert others == [first] * 3


@pytest.mark.parametrize(
    ("layers", "expected"),
    [
        (["a/x b", ".wh.a"], "b"),
        (["a/x b", "a/+y a/.wh..wh..opq"], "a/ a/+y b"),
        (["+a/x", "+a/y .wh.+a"], "+a/ +a/y"),
        (["a/x", ".wh.a", "a/y"], "a/ a/y"),
        (["a/x", "a", "a/y"], "a/ a/y"),
        (["a", "a/y a/.wh..wh..opq"], "a/ a/y"),
        (["a/x b>a", "b/.wh..wh..opq"], "a/ a/x b/"),
    ],
    ids=["folder", "opaque", "same-layer", "made-again", "replaced", "over-file", "over-link"],
)
def test_whiteouts_reach_only_lower_layers(tmp_path, layers, expected):
    def entry(word):
        name, _, target = word.partition(">")
        return symlink(f"{TOP}/{name}", target) if target else file(f"{TOP}/{name}", "")

    built = [memory_layer("a", map(entry, it.split())) for it in layers]
    files = {f"{TOP}/{it.rstrip('/')}": it.endswith("/") for it in expected.split()}
    assert views(built, tmp_path / "root") == [files] * 4


def test_merging_keeps_the_upper_content_and_drops_aufs_folders():
    lower = memory_layer("lower", [file("a", "1"), file("b", "1")])
    upper = memory_layer("upper", [file("a", "2"), file(".wh..wh.plnk/7", "")])
    with merged_entries([lower, upper]) as files:
        assert {path: text_of(it) for path, it in files.items()} == {"a": "2", "b": "1"}


def test_written_whiteout_reads_back():
    assert whiteout_entry("etc/issue") == file("etc/.wh.issue", b"")
    assert read_whiteout(whiteout_entry("top").path) == Whiteout("", "top")
    assert read_whiteout("etc/a.wh.b") is None
