"""Checks a lock against itself, since a merge or an edit can leave one that no solver wrote."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from urllib.parse import unquote

from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from gpurig.frameworks import names_a_framework
from gpurig.lock.model import Archive, CondaPackage, Deb, Lock, Package, Source, Wheel, json_sha256
from gpurig.spec.requirement_lines import Line, parse_line
from gpurig.spec.values import BadValue


def system_names(lock: Lock) -> str:
    """Return a hash of the names of the Debian and conda packages, to show that one has gone."""
    pins = ((kind, it.name) for kind, it in lock.pins() if isinstance(it, Deb | CondaPackage))
    return json_sha256(sorted(pins))


def contradiction(lock: Lock, lines: Sequence[Line] = ()) -> str | None:
    """Say how a lock disagrees with itself, or with the `lines` of its requirements files."""
    return next(_contradictions(lock, lines), None)


def _contradictions(lock: Lock, lines: Sequence[Line]) -> Iterator[str]:
    for _, pin in lock.pins():
        if isinstance(pin, Package) and not agrees_with_its_file(pin):
            yield f"gives {pin.name} the version {pin.version}, but the file {pin.file}"
    pinned = {it.name for it in lock.pypi.installed.packages}
    for name in sorted(lock.pypi.required_by.keys() - pinned):
        yield f"has no pin for {name}, which {', '.join(lock.pypi.required_by[name])} needs"
    # conda and steps can supply a request, under another name or under none.
    has_others = lock.spec.get("conda") or lock.steps or "+conda" in str(lock.spec)
    for name in () if has_others else sorted(requested_names(lock, lines) - pinned):
        yield f"has no pin for {name}, which the spec asks for"
    if lock.system_names not in (None, system_names(lock)):
        yield "has gained or lost a Debian or conda package since it was solved"


def requested_names(lock: Lock, lines: Sequence[Line] = ()) -> set[str]:
    """Return the Python packages that are asked for by name, other than the frameworks."""
    asked = list(lines)
    for request in lock.pypi.requests:
        with suppress(BadValue):
            asked.append(parse_line(request, []))
    # An entry under `pip` takes the place of a line, whatever their markers say.
    last = {it.name: it for it in asked if it.name and not it.is_constraint and not it.is_direct}
    certain = (name for name, it in last.items() if it.applies(lock.python, in_doubt=False))
    return {name for name in certain if not names_a_framework(name)}


def agrees_with_its_file(pin: Package) -> bool:
    """Whether the pin's version is the one in its file's name, where that name has one."""
    file = unquote(posixpath.basename(pin.file))
    if isinstance(pin, Deb):
        named = re.fullmatch(r"[^_]+_(?:[0-9]+:)?([^_]+)_[^_]+\.deb", file)
        return not named or named[1] == re.sub("^[0-9]+:", "", pin.version)
    if isinstance(pin, CondaPackage):
        named = re.fullmatch(r".+-([^-]+)-[^-]+", file)
        return not named or _parts(named[1]) == _parts(pin.version)
    if isinstance(pin, Wheel | Source) and not pin.origin:
        return _agrees_with_index_file(pin, file)
    return True


def _agrees_with_index_file(pin: Archive, file: str) -> bool:
    with suppress(ValueError):  # Old files have names of any form.
        parse = parse_wheel_filename if file.endswith(".whl") else parse_sdist_filename
        name, version = parse(file)[:2]
        is_same = version.public == Version(pin.version).public or version == Version(pin.version)
        return is_same or name != canonicalize_name(pin.name)
    return True


def _parts(version: str) -> list[str]:
    return [it.lstrip("0") for it in re.findall("[0-9]+|[a-z]+", version.lower())]


def as_preferences(lock: Lock) -> Lock:
    """Return a faulty lock in a form whose sound pins are preferred, but which is solved again."""
    unknown = {"requests": ("",)}
    wheels, sources = (
        tuple(filter(agrees_with_its_file, it)) for it in (lock.pypi.wheels, lock.pypi.sources)
    )
    parts = {"pypi": lock.pypi.model_copy(update=unknown | {"wheels": wheels, "sources": sources})}
    is_system_sound = lock.system_names in (None, system_names(lock)) and all(
        agrees_with_its_file(it) for _, it in lock.pins() if isinstance(it, Deb | CondaPackage)
    )
    if is_system_sound:
        return lock.model_copy(update=parts)
    solved = {name: getattr(lock, name).model_copy(update=unknown) for name in ("conda", "debian")}
    tools = dict.fromkeys(("compiler", "build_compiler", "extension_compiler", "nvcc"))
    return lock.model_copy(update=parts | solved | tools | {"bridge_compiler": (), "steps": ()})
