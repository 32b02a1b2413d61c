"""Small ELF files with fatbins, and archives of them, written byte by byte."""

import io
import json
import re
import struct
import tarfile

import lz4.block
import zstandard

from gpurig.audit.reading.members import read_layer
from gpurig.audit.tree import Subject, Tree
from gpurig.image.tar_reader import Window

KERNEL = b"\x7fELF" + bytes(60) + b".shstrtab\0.text.kernel\0"
NO_KERNEL = b"\x7fELF" + bytes(60) + b".shstrtab\0"
_FLAGS = {"": 0, "a": 0x100000, "f": 0x200000, "lz4": 0x2000, "zstd": 0x8000}
_PACK = {
    "": bytes,
    "lz4": lambda it: lz4.block.compress(it, store_size=False),
    "zstd": zstandard.compress,
}


def fatbin(targets, cubin=KERNEL, packing=""):
    """Targets as in "37 90a p70@6.5", where p is PTX and @ gives its version."""
    entries, packed = b"", _PACK[packing](cubin)
    payload = packed + bytes(-len(packed) % 8)
    for ptx, sm, suffix, major, minor in re.findall(r"(p?)(\d+)([af]?)(?:@(\d)\.(\d))?", targets):
        sizes = (64, len(payload), len(packed) if packing else 0)
        fields = (
            int(minor or 5),
            int(major or 6),
            int(sm),
            _FLAGS[suffix] | _FLAGS[packing] | 0x11,
        )
        header = (1 if ptx else 2, 0x101, *sizes, *fields, len(cubin) if packing else 0)
        entries += struct.pack("<HHIQI4xHHI8xQ8xQ", *header) + payload
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entries)) + entries


def elf(*fatbins, needs=(), soname="", rpath="", runpath="", stack=6, rodata=b"", program=False):
    """A shared library for x86-64, or a program. A fatbin is bytes, or its targets."""
    code = b"".join(it if isinstance(it, bytes) else fatbin(it) for it in fatbins)
    strings, dynamic, start = b"\0", b"", 64 + 4 * 56
    for tag, text in [*((1, it) for it in needs), (14, soname), (15, rpath), (29, runpath)]:
        if text:
            dynamic += struct.pack("<QQ", tag, len(strings))
            strings += text.encode() + b"\0"
    dynamic += struct.pack("<6Q", 5, start, 10, len(strings), 0, 0)
    sections = {".dynstr": strings, ".dynamic": dynamic, ".rodata": rodata}
    sections |= {".nv_fatbin": code} if code else {}
    names = "\0".join(["", *sections, ".shstrtab", ""]).encode()
    body, table = b"", bytes(64)
    for name, content in (sections | {".shstrtab": names}).items():
        kind, place = 3 if "str" in name else 1, (start + len(body), len(content))
        table += struct.pack("<II16xQQ24x", names.index(name.encode()), kind, *place)
        body += content
    end, count = start + len(body), len(table) // 64
    segments = [
        (1, 4, 0, end),
        (2, 6, start + len(strings), len(dynamic)),
        (0x6474E551, stack, 0, 0),
        (3 if program else 0, 4, 0, 0),
    ]
    header = b"\x7fELF\2\1\1" + bytes(9)
    header += struct.pack("<HHI3QI6H", 3, 62, 1, 0, 64, end, 0, 64, 56, 4, 64, count, count - 1)
    for kind, flags, offset, size in segments:
        header += struct.pack("<II6Q", kind, flags, offset, offset, offset, size, size, 8)
    return header + body + table


def tar(files):
    """A value is content, "-> symlink", "=> hard link", or None for a folder."""
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w") as archive:
        for name, value in files.items():
            entry, content = tarfile.TarInfo(name), b""
            if value is None:
                entry.type = tarfile.DIRTYPE
            elif value[:3] in ("-> ", "=> "):
                entry.type = tarfile.SYMTYPE if value[0] == "-" else tarfile.LNKTYPE
                entry.linkname = value[3:]
            else:
                content = value.encode() if isinstance(value, str) else value
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return output.getvalue()


def docker_archive(*layers, env=()):
    named = {f"{number}/layer.tar": layer for number, layer in enumerate(layers)}
    manifest = json.dumps([{"Config": "config.json", "Layers": list(named)}])
    config = json.dumps({"config": {"Env": list(env)}})
    return tar(named | {"config.json": config, "manifest.json": manifest})


def image_of(*layers, **environment):
    tree = Tree()
    for layer in map(tar, layers):
        tree.add_layer(read_layer(Window(layer, 0, len(layer))))
    return Subject(tree, True, environment)
