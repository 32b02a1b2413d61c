"""Installs conda packages offline, and makes the Python layer from them.

rattler is slow to import and most builds do not need it, so each function imports it itself.
"""

import asyncio
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from gpurig.findings import ToolFailed
from gpurig.image.entries import Entry, file, read_staged
from gpurig.layers.bytecode import compile_bytecode, remove_bytecode
from gpurig.layers.environment import PREFIX, Layout
from gpurig.lock.model import CondaPackage
from gpurig.store.store import Store
from gpurig.versions import series

# The keys of a conda-meta record to keep. Others hold paths and addresses of the build machine.
_RECORD_KEYS = ("name", "version", "build", "build_number", "depends", "license", "subdir")


def extract_package(package: CondaPackage, store: Store, work: Path) -> Path:
    """Unpack a package under `work` without installing it, and return its folder."""
    from rattler import Client, package_streaming

    folder = work / package.sha256
    with _unpacking(package.file):
        # rattler's `extract` holds the interpreter lock for seconds, which stops the downloads.
        address = _named_link(package, store, work).as_uri()
        asyncio.run(package_streaming.download_and_extract(Client(), address, folder))
    return folder


def python_entries(
    packages: Sequence[CondaPackage], python: str, store: Store, work: Path, layout: Layout
) -> Iterator[Entry]:
    """Return the entries of the Python layer, with fresh bytecode."""
    staged = install_packages(packages, layout.prefix, store, work)
    remove_bytecode(staged)
    compile_bytecode(staged / "bin" / "python", staged / "lib" / f"python{series(python)}")
    return prefix_entries(staged, PREFIX)


def package_entries(
    packages: Sequence[CondaPackage], python: str, store: Store, work: Path, layout: Layout
) -> Iterator[Entry]:
    """Return the entries of the first package. A second is the Python to compile its modules."""
    staged = install_packages(packages[:1], layout.prefix, store, work)
    for interpreter in (extract_package(it, store, work) / "bin" / "python" for it in packages[1:]):
        remove_bytecode(staged)
        compile_bytecode(interpreter, staged / "lib" / f"python{series(python)}")
    return prefix_entries(staged, PREFIX)


def install_packages(
    packages: Sequence[CondaPackage], prefix: str, store: Store, work: Path
) -> Path:
    """Install packages into a staging folder under `work`, and return that folder.

    Paths inside the installed files name `prefix`, where the files will finally be.
    """
    staged = work / "prefix"
    with _unpacking("the conda packages"):
        asyncio.run(_install(packages, store, work, staged, prefix))
    return staged


def prefix_entries(staged: Path, prefix: str) -> Iterator[Entry]:
    """Yield a staged conda environment at `prefix`, without what varies between builds."""
    under = prefix.lstrip("/")
    for entry in read_staged(staged, under):
        if entry.path.startswith(f"{under}/conda-meta/"):
            if entry.path.endswith(".json"):
                yield _reproducible_record(entry)
        elif entry.path != f"{under}/CACHEDIR.TAG":
            yield entry


async def _install(
    packages: Sequence[CondaPackage], store: Store, work: Path, staged: Path, prefix: str
) -> None:
    import rattler
    from rattler import package_streaming

    records = []
    for package in packages:
        archive = _named_link(package, store, work)
        index = await (await package_streaming.PackageArchive.from_path(archive)).index_json()
        (work / "index.json").write_text(index.to_json())
        record = rattler.PackageRecord.from_index_json(
            work / "index.json", package.size, package.sha256
        )
        records.append(
            rattler.RepoDataRecord(record, package.file, archive.as_uri(), work.as_uri())
        )
    await rattler.install(
        records,
        staged,
        cache_dir=work / "extracted",
        platform=rattler.Subdir("linux-64"),
        alternative_target_prefix=prefix,
        execute_link_scripts=False,
        show_progress=False,
    )


def _named_link(package: CondaPackage, store: Store, work: Path) -> Path:
    """Return a link to the package under its file name, from which rattler tells its format."""
    link = work / Path(package.file).name
    link.symlink_to(store.path(package))
    return link


def _reproducible_record(entry: Entry) -> Entry:
    """Return a conda-meta record that is the same on every build machine."""
    with entry.open() as content:
        record = json.load(content)
    kept = {key: record[key] for key in (*_RECORD_KEYS, "sha256") if key in record}
    kept["files"] = sorted(name for name in record["files"] if not name.endswith(".pyc"))
    return file(entry.path, json.dumps(kept, indent=1, sort_keys=True))


@contextmanager
def _unpacking(what: str) -> Iterator[None]:
    """Turn rattler's exceptions into a finding. `what` completes "Could not unpack"."""
    from rattler import exceptions

    try:
        yield
    except (exceptions.ExtractError, exceptions.InstallerError, exceptions.IoError) as error:
        remedy = "Check that the cache's disk has free space."
        raise ToolFailed.of("install-failed", f"Could not unpack {what}: {error}", remedy) from None
