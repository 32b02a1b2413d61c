"""Reads the parts of an ELF file that the dynamic loader and the GPU driver use."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from elftools.construct import ConstructError
from elftools.elf.constants import P_FLAGS
from elftools.elf.structs import ELFStructs

from gpurig.audit.model import Binary, Malformed
from gpurig.audit.names import cuda_family
from gpurig.audit.reading.gpu_code import Fatbins, find_plain_ptx
from gpurig.frameworks import FRAMEWORKS
from gpurig.image.tar_reader import Buffer

MAGIC = b"\x7fELF"
# __nv_relfatbin holds code that is still to be linked. It is read only if .nv_fatbin is absent.
_FATBIN_SECTIONS = (".nv_fatbin", "__nv_relfatbin")
_DATA_SECTIONS = (".rodata", ".lrodata", ".data", ".ldata")
# These mark a library that a framework compiled, whose kernels can lie in its data.
COMPILED_SYMBOLS = [name + b"\0" for it in FRAMEWORKS for name in it.binaries.compiled_symbols]
_GLIBC = re.compile(rb"(?:release version |\0GLIBC_)2\.([0-9]{1,3})")
_LONGEST_STRING = 16384
_MOST_DYNAMIC_ENTRIES = 1024


def read_binary(data: Buffer, start: int, size: int) -> Binary | None:
    """Read the ELF file that is the `size` bytes at `start` in `data`.

    Return None for a cubin, which is not part of a host program. Damage is never raised: it is
    recorded in the result.
    """
    facts: dict[str, Any] = {}
    fatbins = Fatbins(data)
    try:
        elf = _Elf(data, start, size)
        if elf.header.e_machine == "EM_CUDA":
            return None
        facts["machine"] = f"{elf.header.e_machine}/{elf.structs.elfclass}"
        facts |= elf.loader_facts()
        # Plain-text PTX in NVIDIA's libraries is input for their compilers, not kernels to launch.
        elf.read_gpu_code(fatbins, search_data=not cuda_family(facts.get("soname") or ""))
    except Malformed as error:
        facts["damage"] = str(error)
    return Binary(size, builds=fatbins.builds, cuda=fatbins.cuda, **facts)


@cache
def _structs(little_endian: bool, bits: int) -> Any:
    """Return pyelftools' parsers, cached because making them takes longer than reading a file."""
    structs = ELFStructs(little_endian, bits)
    structs.create_basic_structs()
    structs.create_advanced_structs()
    return structs


class _Elf:
    """An ELF file within a buffer. Every offset is checked, so none can lead outside the file."""

    def __init__(self, data: Buffer, start: int, size: int) -> None:
        self._data, self._start, self._size = data, start, size
        bits, order = data[slice(*self._span(4, 2, "header"))]
        if bits not in (1, 2) or order not in (1, 2):
            raise Malformed("its header names no known word size or byte order")
        self.structs = _structs(order == 1, bits * 32)
        [self.header] = self._table(self.structs.Elf_Ehdr, 0, 1, "header")
        self._dynamic_strings = (start, start)

    def loader_facts(self) -> dict[str, Any]:
        """Return the fields of `Binary` that come from the segments and the dynamic section."""
        header = self.header
        segments = list(
            self._table(self.structs.Elf_Phdr, header.e_phoff, header.e_phnum, "list of segments")
        )
        loaded = [it for it in segments if it.p_type == "PT_LOAD" and it.p_filesz]
        for segment in loaded:
            self._span(segment.p_offset, segment.p_filesz, "code or data")
        by_type = {it.p_type: it for it in segments}
        dynamic = by_type.get("PT_DYNAMIC")
        if dynamic is None or not dynamic.p_filesz:
            return {"is_program": header.e_type == "ET_EXEC"}
        strings = self._dynamic(dynamic, loaded)
        soname = next(iter(strings["DT_SONAME"]), None)
        stack = by_type.get("PT_GNU_STACK")
        runpath = tuple(part for it in strings["DT_RUNPATH"] for part in it.split(":"))
        rpath = tuple(part for it in strings["DT_RPATH"] for part in it.split(":"))
        return {
            "is_program": "PT_INTERP" in by_type and soname is None,
            "soname": soname,
            "needed": tuple(dict.fromkeys(strings["DT_NEEDED"])),
            "rpath": () if runpath else rpath,
            "runpath": runpath,
            # On x86-64, the loader gives an executable stack to a file with no PT_GNU_STACK.
            "wants_executable_stack": (
                bool(stack.p_flags & P_FLAGS.PF_X) if stack else header.e_machine == "EM_X86_64"
            ),
            "glibc": self._glibc() if soname == "libc.so.6" else None,
        }

    def read_gpu_code(self, fatbins: Fatbins, search_data: bool) -> None:
        """Add the file's GPU code to `fatbins`.

        If the file has no fatbin section, `search_data` has its data sections searched instead. A
        file without a section table is searched whole.
        """
        sections = self._sections()
        for name in _FATBIN_SECTIONS:
            if name in sections:
                fatbins.read_section(*sections[name])
                return
        whole = [self._span(0, self._size, "content")]
        spans = [sections[it] for it in _DATA_SECTIONS if it in sections] if sections else whole
        is_generated = any(
            self._data.find(it, *self._dynamic_strings) >= 0 for it in COMPILED_SYMBOLS
        )
        for span in spans if search_data or not sections else ():
            for code in find_plain_ptx(self._data, *span, is_generated):
                fatbins.add((code,))
            if is_generated or not sections:
                fatbins.search(*span)

    def _dynamic(self, segment: Any, loaded: list[Any]) -> dict[str, list[str]]:
        """Return the strings of the dynamic section by tag, and note where its string table is."""
        record = self.structs.Elf_Dyn
        count = min(segment.p_filesz // record.sizeof(), _MOST_DYNAMIC_ENTRIES)
        tags = []
        for entry in self._table(record, segment.p_offset, count, "dynamic section"):
            if entry.d_tag == "DT_NULL":
                break
            tags.append((entry.d_tag, entry.d_val))
        address, size = (dict(tags).get(it, 0) for it in ("DT_STRTAB", "DT_STRSZ"))
        for it in loaded:
            if it.p_vaddr <= address < it.p_vaddr + it.p_filesz:
                offset = address - it.p_vaddr + it.p_offset
                self._dynamic_strings = self._span(offset, size, "list of names")
        return {
            string_tag: [
                self._string(self._dynamic_strings, at) for tag, at in tags if tag == string_tag
            ]
            for string_tag in ("DT_NEEDED", "DT_SONAME", "DT_RPATH", "DT_RUNPATH")
        }

    def _sections(self) -> dict[str, tuple[int, int]]:
        """Return the start and end of each section that can hold GPU code.

        The result is empty only if the file has no section table.
        """
        header = self.header
        if not header.e_shoff or not 0 < header.e_shstrndx < header.e_shnum:
            return {}
        record = self.structs.Elf_Shdr
        table = list(self._table(record, header.e_shoff, header.e_shnum, "list of sections"))
        listing = table[header.e_shstrndx]
        names = self._span(listing.sh_offset, listing.sh_size, "list of names")
        found = {"": names}
        for section in table:
            if section.sh_type == "SHT_PROGBITS":
                name = self._string(names, section.sh_name)
                if name in _FATBIN_SECTIONS or name in _DATA_SECTIONS:
                    found[name] = self._span(section.sh_offset, section.sh_size, f"{name} section")
        return found

    def _glibc(self) -> str | None:
        named = _GLIBC.finditer(self._data, *self._span(0, self._size, "content"))
        minor = max((int(it[1]) for it in named), default=None)
        return None if minor is None else f"2.{minor}"

    def _table(self, record: Any, offset: int, count: int, what: str) -> Iterator[Any]:
        size = record.sizeof()
        start, end = self._span(offset if count else 0, count * size, what)
        for at in range(start, end, size):
            try:
                yield record.parse(self._data[at : at + size])
            except ConstructError:
                raise Malformed(f"its {what} cannot be read") from None

    def _string(self, table: tuple[int, int], offset: int) -> str:
        start = min(table[0] + offset, table[1])
        end = self._data.find(b"\0", start, min(table[1], start + _LONGEST_STRING))
        if end < 0:
            raise Malformed("a name lies outside its list of names")
        return self._data[start:end].decode(errors="backslashreplace")

    def _span(self, offset: int, size: int, what: str) -> tuple[int, int]:
        """Return the start and end in the buffer of a part of the file, which `what` names."""
        if offset + size > self._size:
            raise Malformed(f"it ends before its {what} does")
        return self._start + offset, self._start + offset + size
