"""Makes the layers of the CUDA toolkit, from each kind of source, and of cuDNN, NCCL and gcc."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from debian.debfile import DebFile

from gpurig.findings import ToolFailed
from gpurig.image.entries import Entry, directory, file, opener, read_staged, read_tar, symlink
from gpurig.image.oci import Layer
from gpurig.layers.conda import extract_package, install_packages, prefix_entries
from gpurig.layers.debian import deb_inputs, last_lines
from gpurig.layers.environment import COMPILER, Layout
from gpurig.layers.toolkit_shape import HOME, moved, place_of, toolkit_entries, version_file
from gpurig.lock.model import CondaPackage, Deb, Installer
from gpurig.sandbox.base import Job, Sandbox
from gpurig.store.store import Store
from gpurig.toolkits import INSTALLERS, conda
from gpurig.toolkits.base import DebianPackages, Moves

_STUB: Moves = ((r".*/stubs/libcuda\.so", "lib64/stubs/libcuda.so"),)
# From CUDA 12 on, each part carries the same licence under this name.
_LICENCE: Moves = ((r"info/licenses/LICENSE", "EULA.txt"),)

# An installer that leaves any of these out has failed, whatever its exit status.
_ESSENTIAL_FILES = (
    "bin/nvcc",
    "include/cuda_runtime.h",
    "include/cublas_v2.h",
    "lib64/libcublas.so",
)

# The compiler's commands that are linked into the toolkit's bin folder. nvcc looks there first, and
# the folder is on the PATH.
_COMPILER_COMMANDS = ("gcc", "g++", "cc", "c++", "ar", "ranlib")


def cuda_entries(
    packages: Sequence[CondaPackage], version: str, store: Store, work: Path
) -> Iterator[Entry]:
    """Yield the toolkit's layer, made from conda packages."""
    files = version_file(version)
    parts: list[Entry] = []
    for package in packages:
        entries = list(read_staged(extract_package(package, store, work)))
        if package.name == conda.DRIVER_STUB:
            files |= moved(entries, _STUB)
            continue
        if package.name == "cuda-nvrtc":
            files |= moved(entries, _LICENCE)
        parts += entries
    # The packages are moved in one call, since the links of one point into another.
    files |= moved(parts, conda.MOVES)
    yield directory(f"{HOME}/bin")
    yield from toolkit_entries(files)


def unpacked_toolkit_entries(
    source: DebianPackages, debs: Sequence[Deb], version: str, store: Store, work: Path
) -> Iterator[Entry]:
    """Return the toolkit's layer, made from Debian's packages without running dpkg."""
    entries = [
        entry
        for deb in debs
        for entry in _extract_deb(store.path(deb), work / deb.name, source.moves)
    ]
    added = version_file(version) | {path: file("", text) for path, text in source.files.items()}
    return toolkit_entries(moved(entries, source.moves) | added)


@contextmanager
def installer_entries(
    installer: Installer, tools: Sequence[Deb], base: Layer, store: Store, sandbox: Sandbox
) -> Iterator[Iterator[Entry]]:
    """Run NVIDIA's installer in the sandbox, check what it installed, and yield the layer."""
    source = INSTALLERS[installer.name]
    inputs = deb_inputs(tools, store) | {"installer": store.path(installer.pinned)}
    with sandbox.run(Job(base, source.script, inputs)) as result:
        if result.process.returncode != 0:
            status = result.process.returncode
            raise _installer_failure(
                installer, f"ended with status {status}:\n{last_lines(result.process)}"
            )
        files = moved(result.files(), source.moves)
        if absent := [place for place in _ESSENTIAL_FILES if place not in files]:
            raise _installer_failure(installer, f"did not install {', '.join(absent)}.")
        if version_entry := files.get("version.txt"):
            with version_entry.open() as text:
                version = text.readline(100).decode(errors="replace").split()[-1:]
            if version != [installer.version]:
                raise _installer_failure(
                    installer, f"installed CUDA {''.join(version)}, not {installer.version}."
                )
        yield toolkit_entries(files | version_file(installer.version))


def _extract_deb(deb: Path, folder: Path, moves: Moves) -> Iterator[Entry]:
    """Yield a package's links, and the files that `moves` keeps, which are copied to `folder`.

    Files are copied in the archive's order, since seeking backwards would decompress it again.
    """
    folder.mkdir()
    with DebFile(str(deb)) as package:
        for number, entry in enumerate(read_tar(package.data.tgz())):
            if entry.kind == "file" and place_of(entry.path, moves):
                with entry.open() as content, (folder / str(number)).open("wb") as copy:
                    shutil.copyfileobj(content, copy)
                yield replace(entry, open=opener(folder / str(number)), inode=None)
            elif entry.kind == "symlink":
                yield entry


def _installer_failure(installer: Installer, what: str) -> ToolFailed:
    remedy = "It needs about 12 GB free, in the cache and for Docker. Check that it is that file."
    return ToolFailed.of("installer-failed", f"{installer.file} {what}", remedy)


def library_entries(
    name: str, packages: Sequence[CondaPackage], store: Store, work: Path
) -> Iterator[Entry]:
    """Return the layer of cuDNN or NCCL, whose files go into the toolkit's folders."""
    entries = [
        it for package in packages for it in read_staged(extract_package(package, store, work))
    ]
    licences = (r"info/licenses/(?:.*/)?([^/]+)", rf"share/licenses/{name}/\1")
    return toolkit_entries(moved(entries, [licences, *conda.MOVES]))


def compiler_entries(
    packages: Sequence[CondaPackage], store: Store, work: Path, layout: Layout
) -> Iterator[Entry]:
    """Yield the layer of conda-forge's gcc, with links to it in the toolkit's bin folder."""
    final = layout.moved(COMPILER)
    yield from prefix_entries(install_packages(packages, final, store, work), COMPILER)
    for name in _COMPILER_COMMANDS:
        yield symlink(f"{HOME}/bin/{name}", f"{final}/bin/x86_64-conda-linux-gnu-{name}")
