"""Fatbins, ELF files and archives, sound and damaged."""

import gzip
import json
import os
import subprocess
import zipfile
from contextlib import suppress

import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from gpurig.audit.model import Malformed
from gpurig.audit.reading.elf import read_binary
from gpurig.audit.reading.gpu_code import Fatbins
from gpurig.audit.reading.images import read_archive
from gpurig.audit.reading.paths import read_path
from gpurig.audit.report import audit
from gpurig.findings import BadInput
from tests.support.gpu_binaries import KERNEL, NO_KERNEL, docker_archive, elf, fatbin, image_of, tar

PTX = b"//\n.version 6.4\n.target sm_37\n.address_size 64\n.visible .entry add(\n)\n{ ret; }\n\0"
LIBRARY = elf(
    fatbin("37 70 p70", packing="lz4"),
    fatbin("90a", packing="zstd"),
    needs=["libc.so.6"],
    rpath="/x",
)
TARGETS = st.lists(
    st.tuples(st.booleans(), st.integers(20, 121), st.sampled_from(["", "a"])),
    min_size=1,
    max_size=6,
)
EDITS = st.lists(
    st.tuples(st.floats(0, 1), st.sampled_from([b"\0" * 8, b"\xff" * 8, b"\x80", b"\1", b"\x7f"])),
    min_size=1,
    max_size=6,
)


def read(content):
    return read_binary(content, 0, len(content))


def edited(content, edits):
    content = bytearray(content)
    for share, new in edits:
        at = int(share * (len(content) - len(new)))
        content[at : at + len(new)] = new
    return bytes(content)


def paths(subject):
    return sorted(path for path, _ in subject.tree.binaries())


def codes(subject):
    return [(it.code, it.severity) for it in audit(subject).findings if it.code != "no-gpu-code"]


@given(
    st.lists(TARGETS, min_size=1, max_size=4),
    st.sampled_from(["", "lz4", "zstd"]),
    st.integers(0, 9),
)
def test_every_target_is_listed(fatbins, packing, padding):
    texts = (" ".join(f"{'p' * ptx}{sm}{suffix}" for ptx, sm, suffix in it) for it in fatbins)
    binary = read(elf(*(fatbin(text, packing=packing) + bytes(padding) for text in texts)))
    for kind, wanted in (("sass", False), ("ptx", True)):
        targets = {(sm, suffix) for it in fatbins for ptx, sm, suffix in it if ptx == wanted}
        assert binary.targets(kind) == [f"sm_{sm}{suffix}" for sm, suffix in sorted(targets)]
    assert (binary.kernel_fatbins, binary.damage) == (len(fatbins), None)


@settings(max_examples=300)
@given(EDITS, st.sampled_from(["", "lz4", "zstd"]))
def test_damaged_fatbin_is_read_or_refused(edits, packing):
    content = edited(fatbin("37 p70", packing=packing) * 2, edits)
    fatbins = Fatbins(content)
    with suppress(Malformed):
        fatbins.read_section(0, len(content))
    assert sum(build.fatbins for build in fatbins.builds) <= 2
    assert fatbins.cuda is None or fatbins.cuda[0].isdigit()


def test_every_truncation_of_a_fatbin_is_noticed():
    content = fatbin("37 p70")
    for size in range(1, len(content)):
        with pytest.raises(Malformed):
            Fatbins(content[:size]).read_section(0, size)


def test_entry_of_no_size_does_not_hang():
    content = bytearray(fatbin("37"))
    content[20:32] = bytes(12)
    assert "impossible size" in read(elf(bytes(content))).damage


@settings(max_examples=200)
@given(EDITS)
def test_damaged_library_is_audited_to_the_end(edits):
    content = LIBRARY[:4] + edited(LIBRARY[4:], edits)
    found = codes(image_of({"lib/liba.so": content}))
    assert (("malformed-file", "error") in found) == bool(read(content).damage)


@given(st.integers(4, len(LIBRARY) - 1))
def test_truncated_library_never_reads_its_neighbour(size):
    subject = image_of({"lib/liba.so": LIBRARY[:size], "lib/libb.so": LIBRARY})
    assert "it ends before" in subject.tree.binary("/lib/liba.so")[1].damage


@pytest.mark.parametrize("packing", ["", "lz4", "zstd"])
def test_cubin_tells_its_release_and_whether_it_has_kernels(packing):
    old = KERNEL[:20] + bytes([102, 0, 0, 0]) + KERNEL[24:]
    new = KERNEL + b"Cuda compilation tools, release 13.2, V13.2.51"
    found = [read(elf(fatbin("75", cubin, packing))) for cubin in (old, new, NO_KERNEL)]
    assert [(it.cuda, it.kernel_fatbins) for it in found] == [("10.2", 1), ("13.2", 1), (None, 0)]


def test_plain_ptx_needs_a_kernel():
    assert read(elf(rodata=b"blob" + PTX)).builds[0].code[0] == ("ptx", 37, "", 64)
    assert not read(elf(rodata=PTX.replace(b"\n.visible", b"\0"))).builds
    as_function = PTX.replace(b".entry", b".func")
    assert not read(elf(rodata=as_function)).builds
    assert read(elf(rodata=as_function, rpath="__tvm_dev_mblob")).targets("ptx") == ["sm_37"]


def test_fatbin_is_found_without_section_headers():
    assert read(LIBRARY[:40] + bytes(8) + LIBRARY[48:]).builds == read(LIBRARY).builds


def test_a_real_linker_s_library(tmp_path):
    (tmp_path / "code").write_bytes(fatbin("37 p37"))
    (tmp_path / "a.s").write_text('.section .nv_fatbin,"a"\n.incbin "code"\n')
    options = "-Wl,-soname,liba.so.1,-z,execstack,--enable-new-dtags,-rpath,$ORIGIN,--no-as-needed"
    subprocess.run(["cc", "-shared", "a.s", options, "-lm", "-o", "a.so"], cwd=tmp_path, check=True)
    found = read((tmp_path / "a.so").read_bytes())
    assert (found.soname, found.runpath, found.needed[0]) == (
        "liba.so.1",
        ("$ORIGIN",),
        "libm.so.6",
    )
    assert (found.wants_executable_stack, found.targets("sass")) == (True, ["sm_37"])


def test_whiteouts_hide_only_lower_layers():
    lower = {"a/one.so": LIBRARY, "a/two.so": LIBRARY, "b/three.so": LIBRARY, "c/four.so": LIBRARY}
    upper = {"a/.wh.one.so": "", "b/new.so": LIBRARY, "b/.wh..wh..opq": "", "c": "now a file"}
    assert paths(image_of(lower, upper)) == ["/a/two.so", "/b/new.so"]


def test_links_and_dots_stay_inside_the_archive(tmp_path):
    (outside := tmp_path / "outside.so").write_bytes(LIBRARY)
    layer = {
        "absolute.so": f"-> {outside}",
        "relative.so": f"-> ../../../../..{outside}",
        "hard.so": f"=> {outside}",
        "loop": "-> loop",
        "loop/lost.so": LIBRARY,
        "up": "-> ../..",
        "up/kept.so": LIBRARY,
        "../climbed.so": LIBRARY,
    }
    subject = image_of(layer)
    assert paths(subject) == ["/kept.so"]
    assert not any(map(subject.tree.binary, ["/absolute.so", "/relative.so", "/hard.so"]))
    assert ("unsafe-path", "warning") in codes(subject)


@pytest.mark.parametrize("linked", [False, True])
def test_manifest_cannot_name_a_file_of_this_machine(tmp_path, linked):
    (outside := tmp_path / "outside.tar").write_bytes(tar({"a.so": LIBRARY}))
    manifest = json.dumps([{"Config": "c", "Layers": ["link" if linked else str(outside)]}])
    files = {"manifest.json": manifest, "c": "{}", "link": f"-> {outside}"}
    (tmp_path / "image.tar").write_bytes(tar(files))
    with pytest.raises(BadInput, match="it lacks"):
        read_archive(tmp_path / "image.tar")


@pytest.mark.parametrize("inner", [bytes, gzip.compress, zstandard.compress])
@pytest.mark.parametrize("outer", [bytes, gzip.compress, zstandard.compress])
def test_docker_archive(tmp_path, inner, outer):
    layers = [tar({"./a.so": LIBRARY, "b.so": LIBRARY}), tar({}), tar({".wh.b.so": ""})]
    (tmp_path / "a").write_bytes(outer(docker_archive(*map(inner, layers), env=["A=b=c"])))
    subject = read_archive(tmp_path / "a")
    assert list(subject.tree.binaries()) == [("/a.so", read(LIBRARY))]
    assert subject.environment == {"A": "b=c"}


def test_oci_layout_of_several_platforms(tmp_path):
    def listed(name, architecture):
        return {"digest": f"sha256:{name}", "platform": {"architecture": architecture}}

    documents = {
        "index.json": {"manifests": [{"digest": "sha256:all"}]},
        "blobs/sha256/all": {"manifests": [listed("arm", "arm64"), listed("ours", "amd64")]},
        "blobs/sha256/ours": {"config": {"digest": "sha256:c"}, "layers": [{"digest": "sha256:l"}]},
        "blobs/sha256/c": {},
    }
    files = {name: json.dumps(it).encode() for name, it in documents.items()}
    files["blobs/sha256/l"] = gzip.compress(tar({"a.so": LIBRARY}))
    (tmp_path / "oci/blobs/sha256").mkdir(parents=True)
    for name, content in files.items():
        (tmp_path / "oci" / name).write_bytes(content)
    (tmp_path / "oci.tar").write_bytes(tar(files))
    assert [paths(read_archive(tmp_path / it)) for it in ("oci", "oci.tar")] == [["/a.so"]] * 2


@given(EDITS, st.floats(0, 1.5), st.sampled_from([bytes, gzip.compress, zstandard.compress]))
def test_damaged_archive_is_read_or_refused(tmp_path_factory, edits, kept, pack):
    sound = docker_archive(pack(tar({"a.so": LIBRARY}).rstrip(b"\0") + bytes(1536))).rstrip(b"\0")
    path = tmp_path_factory.getbasetemp() / "damaged.tar"
    path.write_bytes(edited(sound, edits)[: int(kept * len(sound))] + bytes(1536 * (kept > 1)))
    with suppress(BadInput):
        assert paths(read_archive(path)) in ([], ["/a.so"])


def test_layer_that_is_cut_short_is_refused(tmp_path):
    (tmp_path / "a").write_bytes(docker_archive(tar({"a.so": LIBRARY, "b.so": LIBRARY})[:900]))
    with pytest.raises(BadInput, match=r"0/layer\.tar is damaged: it ends within a\.so"):
        read_archive(tmp_path / "a")


def test_folder_with_a_wheel_a_pipe_and_a_link_that_leaves_it(tmp_path):
    (folder := tmp_path / "folder").mkdir()
    (tmp_path / "outside.so").write_bytes(LIBRARY)
    (folder / "link.so").symlink_to(tmp_path / "outside.so")
    (folder / "empty").touch()
    os.mkfifo(folder / "pipe")
    with zipfile.ZipFile(folder / "a.whl", "w", zipfile.ZIP_DEFLATED) as wheel:
        wheel.writestr("a/_C.so", LIBRARY)
        wheel.writestr("../b.so", LIBRARY)
    assert paths(read_path(folder)) == [f"{folder}/a.whl/a/_C.so"]
    (folder / "a.whl").write_bytes((folder / "a.whl").read_bytes()[:100])
    assert codes(read_path(folder / "a.whl")) == [("malformed-file", "error")]


def test_unpacked_system_is_its_own_root(tmp_path):
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/ld.so.conf").touch()
    (tmp_path / "a.so").write_bytes(LIBRARY)
    assert paths(read_path(tmp_path)) == ["/a.so"]
    assert codes(read_path(tmp_path)) == [("library-missing", "error")]
