"""Reads a folder, a wheel or a single library for the audit."""

import errno
import os
import re
import stat
import zipfile
from collections.abc import Iterator
from pathlib import Path

from gpurig.audit.model import Binary, Member
from gpurig.audit.reading import elf
from gpurig.audit.reading.members import from_buffer, from_stream
from gpurig.audit.tree import Subject, Tree
from gpurig.findings import BadInput
from gpurig.image.tar_reader import DAMAGE, mapped

_LIBRARY_NAME = re.compile(r"\.so(?:\.[0-9.]+)?$")
# zipfile raises RuntimeError for encryption, NotImplementedError for an unknown compression method,
# and OSError for a bad offset.
_BAD_WHEEL = (*DAMAGE, zipfile.BadZipFile, OSError, RuntimeError, NotImplementedError)


def read_path(path: Path) -> Subject:
    """Read a folder, a wheel or an ELF file.

    Files keep their real paths, unless the folder is an unpacked system: then it becomes the root.
    """
    tree, real = Tree(), Path(os.path.realpath(path))
    if not (real.is_dir() or real.is_file()):
        raise BadInput.of("path-missing", f"There is no file or folder at {path}.", "Check --path.")
    is_system = (real / "etc/os-release").is_symlink() or any(
        (real / "etc" / name).is_file() for name in ("os-release", "ld.so.conf")
    )
    for member in _folder_members(real, is_system) if real.is_dir() else _single_file_members(real):
        tree.add(member)
    return Subject(tree, is_system)


def _single_file_members(path: Path) -> Iterator[Member]:
    with path.open("rb") as file:
        head = file.read(len(elf.MAGIC))
    if head == elf.MAGIC:
        yield _file_member(path, _text(path))
    elif path.suffix == ".whl" or head == b"PK\x03\x04":
        yield from _wheel_members(path)
    elif _LIBRARY_NAME.search(path.name):
        yield _damaged_member(_text(path), "it does not start as an ELF file does")
    else:
        problem = f"{path} is not a folder, a wheel or an ELF file."
        raise BadInput.of("bad-flag", problem, "For an image's archive, use --image.")


def _folder_members(root: Path, is_system: bool) -> Iterator[Member]:
    pending, device = [root], root.stat().st_dev
    first_names: dict[tuple[int, int], str] = {}
    while pending:
        for path in sorted(pending.pop().iterdir()):
            name, status = _text(path.relative_to(root) if is_system else path), path.lstat()
            identity = (status.st_dev, status.st_ino)
            if stat.S_ISLNK(status.st_mode):
                yield Member(name, "symlink", _text(path.readlink()))
            elif not os.access(path, os.R_OK | (os.X_OK if path.is_dir() else 0)):
                yield Member(name, "unreadable")
            elif stat.S_ISDIR(status.st_mode):
                # Other mounts of a running system hold /proc, /sys or data, and are skipped.
                pending += [path] if status.st_dev == device or not is_system else []
            elif not stat.S_ISREG(status.st_mode):
                continue
            elif path.suffix == ".whl" and not is_system:
                yield from _wheel_members(path)
            elif status.st_nlink > 1 and first_names.setdefault(identity, name) != name:
                yield Member(name, "hardlink", first_names[identity])
            else:
                yield _file_member(path, name)


def _file_member(path: Path, name: str) -> Member:
    with path.open("rb") as file, mapped(file) as data:
        return from_buffer(name, data, 0, len(data))


def _wheel_members(path: Path) -> list[Member]:
    """List a wheel's files under the wheel's path, as Python names the files of a zip."""
    members, taken = [], 0
    with path.open("rb") as file:
        try:
            wheel, size = zipfile.ZipFile(file), path.stat().st_size
            for entry in wheel.infolist():
                # Entries that share their compressed bytes could multiply the work without limit.
                if (taken := taken + entry.compress_size) > size:
                    raise zipfile.BadZipFile("its entries overlap")
                if ".." in entry.filename.split("/"):
                    members.append(Member(entry.filename, "outside"))
                elif not entry.is_dir():
                    with wheel.open(entry) as content:
                        name = f"{_text(path)}/{entry.filename}"
                        members.append(from_stream(name, content, entry.file_size))
        except _BAD_WHEEL as error:
            if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
                raise
            return [_damaged_member(_text(path), f"it cannot be unzipped ({error})")]
    return members


def _damaged_member(name: str, reason: str) -> Member:
    return Member(name, "file", binary=Binary(0, damage=reason))


def _text(path: Path) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")
