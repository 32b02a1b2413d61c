"""The only changes that gpurig makes to what a wheel holds."""

import struct
from collections.abc import Callable
from pathlib import Path

from elftools.elf.constants import P_FLAGS
from elftools.elf.elffile import ELFFile

from gpurig.layers.environment import TVM_JIT_SWITCH

_TVM_JIT_CALL = b"    _FASTER_DLPACK_EXTENSION = load_torch_c_dlpack_extension()\n"
_TVM_JIT_CALL_GUARDED = f"""\
    _FASTER_DLPACK_EXTENSION = None  # gpurig added this line and the next.
    if os.environ.get("{TVM_JIT_SWITCH}", "0") == "0":
        _FASTER_DLPACK_EXTENSION = load_torch_c_dlpack_extension()
""".encode()
_FLAGS_OFFSET = 4  # Of p_flags, in a 64-bit program header.


def _guard_jit_build(module: Path) -> None:
    """TVM starts this build in two places, and only the other one heeds the switch."""
    source = module.read_bytes()
    if b"\nimport os\n" in source:
        module.write_bytes(source.replace(_TVM_JIT_CALL, _TVM_JIT_CALL_GUARDED, 1))


def _clear_executable_stack(path: Path) -> None:
    """Old torch asks for one without needing it, and glibc 2.41 refuses to load it."""
    with path.open("r+b") as library:
        elf = ELFFile(library)
        for number, segment in enumerate(list(elf.iter_segments())):
            if segment["p_type"] == "PT_GNU_STACK":
                library.seek(elf["e_phoff"] + number * elf["e_phentsize"] + _FLAGS_OFFSET)
                library.write(struct.pack("<I", segment["p_flags"] & ~P_FLAGS.PF_X))


# By path within site-packages. Each edits the installed file in place.
FIXES: dict[str, Callable[[Path], None]] = {
    "tvm/relax/base_py_module.py": _guard_jit_build,
    "torch/lib/libtorch_cpu.so": _clear_executable_stack,
}
