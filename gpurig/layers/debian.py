"""Makes the OS layer and the apt layers, by running dpkg in the sandbox."""

import posixpath
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import reduce
from pathlib import Path
from subprocess import CompletedProcess
from typing import IO, cast

from debian.deb822 import Deb822
from debian.debfile import DebFile

from gpurig.findings import ToolFailed
from gpurig.image.base_image import merged_entries, text_of
from gpurig.image.entries import Entry, directory, file, open_tar, opener, read_tar, symlink
from gpurig.image.oci import Layer
from gpurig.image.tars import tar_chunks, write_tar
from gpurig.image.whiteouts import apply_layer, read_whiteout, whiteout_entry
from gpurig.layers.environment import LOADER_PATHS
from gpurig.layers.placeholders import placeholder_layer
from gpurig.lock.model import Deb
from gpurig.sandbox.base import INPUT_FOLDER, Job, Sandbox
from gpurig.store.store import Store

_SCRIPTS = Path(__file__).parent / "scripts"
_CHANGES = "gpurig-output"
_MERGED_INTO_USR = ("bin", "sbin", "lib", "lib64")
_DOCUMENTATION = ("doc", "info", "lintian", "locale", "man")
_WORTH_LINKING_BYTES = 64 * 1024
_SETTINGS = [
    file(
        "etc/dpkg/dpkg.cfg.d/gpurig",
        "force-unsafe-io\n"
        + "".join(f"path-exclude /usr/share/{folder}/*\n" for folder in _DOCUMENTATION)
        + "path-include /usr/share/doc/*/copyright\n",
    ),
    file("etc/apt/apt.conf.d/gpurig", 'Acquire::Languages "none";\nDir::Cache::PkgCache "";\n'),
    # No package may start a service while it is installed.
    file("usr/sbin/policy-rc.d", "#!/bin/sh\nexit 101\n", mode=0o755),
    # Packages such as Java's put links here, and fail if the folders are gone.
    *(directory(f"usr/share/man/man{section}") for section in range(1, 9)),
]
# Paths that stay out of a layer: those that the sandbox adds, and those whose contents differ from
# one run to the next.
_VOLATILE = re.compile(
    rf"""{INPUT_FOLDER}(/.*)? | \.dockerenv | (dev|proc|sys|tmp|var/tmp)/.*
    | etc/(hostname|hosts|resolv\.conf|mtab|machine-id|ssh/ssh_host_.*) | var/lib/dbus/machine-id
    | run/(\.containerenv|secrets(/.*)?)
    | var/cache/(ldconfig/.+|fontconfig/.+|apt/.+\.(bin|deb))
    | var/(lib/dpkg|cache/debconf)/[^/]+-old | var/log/(apt/.+|[^/]+\.log)""",
    re.VERBOSE,
)


@contextmanager
def os_entries(
    debs: Sequence[Deb], store: Store, sandbox: Sandbox, work: Path
) -> Iterator[list[Entry]]:
    """Yield the files of a Debian system that has exactly these packages installed."""
    job = Job(
        extracted_root(debs, store, work), _SCRIPTS / "install_base.sh", deb_inputs(debs, store)
    )
    with _files_after(job, sandbox) as entries:
        yield list(map(_relinked, entries))


@contextmanager
def apt_entries(
    debs: Sequence[Deb],
    system: Sequence[Layer],
    cuda: Sequence[Layer],
    store: Store,
    sandbox: Sandbox,
    work: Path,
    stack: Sequence[Layer] = (),
) -> Iterator[list[Entry]]:
    """Install `debs` on the `system` layers, and yield the entries that changed.

    The libraries of the `cuda` layers are added to the loader's cache in the same run. `stack` is
    the job's, as `image_stack` gives it.
    """
    inputs = deb_inputs(debs, store)
    inputs["loader.conf"] = "".join(f"{folder}\n" for folder in LOADER_PATHS).encode()
    with merged_entries(list(map(placeholder_layer, cuda))) as found:
        placeholders = (it for it in found.values() if it.kind != "dir")
        inputs["cuda.tar"] = b"".join(tar_chunks(placeholders, add_parents=False))
    inputs["inner"] = _SCRIPTS / "install_extra.sh"
    with ExitStack() as opened, ThreadPoolExecutor(1) as reader:
        # Listing the layers takes about as long as a small installation, so they run together.
        lower = reader.submit(lambda: [opened.enter_context(it.entries()) for it in system])
        listing = reader.submit(lambda: reduce(apply_layer, lower.result(), dict[str, Entry]()))

        def without_whiteouts() -> Sequence[Layer]:
            deletes = any(read_whiteout(it.path) for entries in lower.result() for it in entries)
            return [_flattened(system, work)] if deletes else system

        job = Job(
            system[0],
            _SCRIPTS / "record_changes.sh",
            inputs,
            above=system[1:],
            output=_CHANGES,
            stack=stack,
            without_whiteouts=without_whiteouts,
        )
        with _files_after(job, sandbox) as record:
            before = listing.result()
            with _recorded_files(before, record) as after:
                yield list(map(_relinked, changed_entries(before.values(), after)))


@contextmanager
def _recorded_files(before: Mapping[str, Entry], record: Iterable[Entry]) -> Iterator[list[Entry]]:
    """Yield the file system after a job, from the output of record_changes.sh."""
    output = {it.path.removeprefix(f"{_CHANGES}/"): it for it in record}
    touched = set(text_of(output["touched"]).split("\0"))
    with output["changed.tar"].open() as content, open_tar(content) as changed:
        yield [
            *(it for path, it in before.items() if path not in touched),
            *(it for it in read_tar(changed) if not _VOLATILE.fullmatch(it.path)),
        ]


@contextmanager
def base_apt_entries(
    debs: Sequence[Deb], base: Sequence[Layer], store: Store, sandbox: Sandbox, work: Path
) -> Iterator[list[Entry]]:
    """Install `debs` on the user's Debian 12 base image, and yield the entries that changed.

    A package that the base image already has stays at its version.
    """
    with merged_entries(base) as files:
        records = Deb822.iter_paragraphs(
            text_of(files.get("var/lib/dpkg/status")), use_apt_pkg=False
        )
        installed = {it["Package"] for it in records if it["Status"].endswith(" installed")}
        root = _flattened(base, work)
        inputs = deb_inputs([deb for deb in debs if deb.name not in installed], store)
        with _files_after(Job(root, _SCRIPTS / "install_extra.sh", inputs), sandbox) as after:
            before = (it for it in files.values() if not _VOLATILE.fullmatch(it.path))
            yield list(map(_relinked, changed_entries(before, after)))


def _flattened(layers: Sequence[Layer], work: Path) -> Layer:
    """Merge layers into one, because a sandbox does not apply whiteouts."""
    if len(layers) == 1:
        return layers[0]
    path = work / "root.tar"
    with merged_entries(layers) as files:
        return Layer("root", write_tar(files.values(), path), path.stat().st_size, opener(path))


def changed_entries(before: Iterable[Entry], after: Iterable[Entry]) -> list[Entry]:
    """Return the layer that turns the file system `before` into `after`, with whiteouts."""
    old, new = ({entry.path: entry for entry in entries} for entries in (before, after))
    changed = {path: entry for path, entry in new.items() if not entry.same_as(old.get(path))}
    for path in old.keys() - new.keys():
        folder = posixpath.dirname(path)
        if not folder or (folder in new and new[folder].kind == "dir"):
            whiteout = whiteout_entry(path)
            changed[whiteout.path] = whiteout
    # The parent folders of each change are included, so that they keep their modes and owners.
    for path in list(changed):
        while path := posixpath.dirname(path):
            changed[path] = new[path]
    return list(changed.values())


def deb_inputs(debs: Sequence[Deb], store: Store) -> dict[str, Path | bytes]:
    """Return the sandbox inputs that put these packages in the job's `debs` folder."""
    return {f"debs/{deb.name}.deb": store.path(deb) for deb in debs}


def last_lines(process: CompletedProcess[str]) -> str:
    """Return the end of a process's output and of its error output, for a message."""
    return "\n".join([*process.stdout.splitlines()[-15:], *process.stderr.splitlines()[-20:]])


@contextmanager
def _files_after(job: Job, sandbox: Sandbox) -> Iterator[list[Entry]]:
    """Run a dpkg job, and yield the resulting file system without its volatile files."""
    with sandbox.run(replace(job, may_split=True)) as result:
        process = result.process
        if process.returncode != 0:
            raise ToolFailed.of(
                "sandbox-failed",
                f"dpkg failed in the sandbox (status {process.returncode}):\n{last_lines(process)}",
                "The sandbox has no network: a package that downloads as it installs cannot work.",
            )
        yield [entry for entry in result.files() if not _VOLATILE.fullmatch(entry.path)]


def _relinked(entry: Entry) -> Entry:
    """Mark a big file under /usr so that its identical copies become hard links.

    Docker's storage drivers report hard links differently, so the links that they report are
    ignored.
    """
    linkable = entry.path.startswith("usr/") and entry.size >= _WORTH_LINKING_BYTES
    identity = (
        (entry.sha256(), entry.mode, entry.uid, entry.gid, entry.capability) if linkable else None
    )
    return replace(entry, inode=identity)


def extracted_root(
    debs: Sequence[Deb], store: Store, work: Path, only: re.Pattern[str] | None = None
) -> Layer:
    """Return the packages' files, or `only` some. Their programs run without being installed."""
    entries: list[Entry] = []
    with ExitStack() as open_files:
        for deb in debs:
            # Each package is decompressed to disk, since its files are read in another order.
            with DebFile(str(store.path(deb))) as package, (work / deb.name).open("wb") as plain:
                data = cast(IO[bytes], package.data.tgz().fileobj)
                data.seek(0)
                shutil.copyfileobj(data, plain)
            entries += _seed_entries(read_tar(open_files.enter_context(open_tar(work / deb.name))))
        entries = [entry for entry in entries if only is None or only.fullmatch(entry.path)]
        entries += [symlink(name, f"usr/{name}") for name in _MERGED_INTO_USR]
        path = work / "seed.tar"
        digest = write_tar([*entries, *_SETTINGS], path)
    return Layer("seed", digest, path.stat().st_size, opener(path))


def _seed_entries(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Move the files of /bin, /lib and the like into /usr, and drop the documentation."""
    documentation = tuple(f"usr/share/{folder}/" for folder in _DOCUMENTATION)
    for entry in entries:
        if entry.path.split("/")[0] in _MERGED_INTO_USR:
            yield replace(entry, path=f"usr/{entry.path}")
        elif not entry.path.startswith(documentation):
            yield entry
