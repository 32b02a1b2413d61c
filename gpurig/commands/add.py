"""`add` and `remove`: edit the spec, and relock with the other pins held."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from packaging.utils import canonicalize_name

from gpurig import shipped
from gpurig.commands.lock import lock, plan_lock
from gpurig.findings import BadInput
from gpurig.frameworks import PACKAGES
from gpurig.lock.update import LockResult
from gpurig.progress import Progress
from gpurig.spec.editing import with_items, with_value
from gpurig.spec.fields import LISTS
from gpurig.spec.load import parse_spec
from gpurig.spec.locate import nearest_spec
from gpurig.spec.model import NONE
from gpurig.spec.problems import closest
from gpurig.spec.project import Project, open_project
from gpurig.spec.values import BadValue
from gpurig.store.cache import atomic_write
from gpurig.text import decode, encoding_of

LIST_KEYS = ("pip", "apt", "conda")


@dataclass(frozen=True)
class Edit:
    project: Project
    text: str  # The spec's new text.


def plan_add(spec: str | None, key: str, requests: Sequence[str]) -> Edit:
    """`key` is the list to add to. A framework goes under its own key instead."""
    project, text = _own_project(spec, requests)
    for request in requests:
        name = _name(request)
        if key == "pip" and (own_key := _key_of(name)):
            text = with_value(text, own_key, _exact_version(request, own_key))
            continue
        try:
            LISTS[key][0](request)
        except BadValue as error:
            raise BadInput.of("bad-flag", error.problem, error.remedy) from None
        text = with_items(text, key, [request], partial(_is_named, name))
    return Edit(project, text)


def plan_remove(spec: str | None, keys: Sequence[str], names: Sequence[str]) -> Edit:
    """A line of a requirements file goes under `without`, since that file is the project's own."""
    project, text = _own_project(spec, names)
    for name in map(_name, names):
        before, own_key = text, _key_of(name) if "pip" in keys else None
        for key in (it for it in keys if name in map(_name, getattr(project.spec, it))):
            text = with_items(text, key, [], partial(_is_named, name))
            if name in map(_name, getattr(_parsed(project, text), key)):
                problem = f"{name} is under {key} in a spec that this one extends."
                raise BadInput.of("bad-flag", problem, f"Write `{key}: [none, ...]` by hand.")
        if own_key and project.spec.version(own_key):
            text = with_value(text, own_key, NONE if project.ancestors else None)
        if "pip" in keys and any(it.name == name for it in project.requirements.lines):
            text = with_items(text, "without", [name], partial(_is_named, name))
        if text == before:
            raise _not_listed(name, project)
    return Edit(project, text)


def apply(edit: Edit, sandbox: str | None, progress: Progress) -> LockResult:
    """Save the spec and relock. After any failure, both files are as they were."""
    path = edit.project.spec_path
    saved = path.read_bytes()
    text = edit.text.replace("\n", "\r\n") if b"\r" in saved else edit.text
    encoding = "utf_8_sig" if saved.startswith(b"\xef\xbb\xbf") else encoding_of(saved)
    try:
        _replace(path, text.encode("utf_8" if encoding == "ascii" else encoding))
        return lock(plan_lock(str(path), sandbox, progress), False, progress)
    except BaseException:
        _replace(path, saved)
        raise


def _replace(path: Path, content: bytes) -> None:
    mode = path.stat().st_mode
    with atomic_write(path) as file:
        file.write(content)
    path.chmod(mode)


def _own_project(spec: str | None, words: Sequence[str]) -> tuple[Project, str]:
    if not words:
        raise BadInput.of("bad-flag", "No package is named.", "See `gpurig add --help`.")
    project = open_project(spec or nearest_spec())
    if project.folder == shipped.IMAGES:
        remedy = "Write one with `gpurig init` or `gpurig revive`, or name it with --spec."
        raise BadInput.of("spec-missing", "There is no gpurig.yaml here or above.", remedy)
    return project, decode(project.spec_path.read_bytes())


def _parsed(project: Project, text: str) -> object:
    return parse_spec(text.encode(), str(project.spec_path), project.spec_path.parent)


def _name(request: str) -> str:
    return canonicalize_name(re.split(r"[<>=!~;\[ @]", request.strip().rpartition("::")[2])[0])


def _is_named(name: str, item: str) -> bool:
    return _name(item) == name


def _key_of(name: str) -> str | None:
    only_by_key = (it for it in PACKAGES.values() if it.only_by_key)
    return next((it.key for it in only_by_key if name in (it.key, it.distribution)), None)


def _exact_version(request: str, key: str) -> str:
    if found := re.fullmatch(r"[\w.-]+ *==? *([0-9][\w.+]*?)(\.\*)?", request.strip()):
        return found[1]
    remedy = f"Write {key}=={PACKAGES[key].example}. `gpurig check` says which releases fit."
    raise BadInput.of("bad-flag", f"{key} needs one release, which must fit CUDA.", remedy)


def _not_listed(name: str, project: Project) -> BadInput:
    guess = closest(name, (_name(it) for key in LIST_KEYS for it in getattr(project.spec, key)))
    remedy = f"Did you mean {guess}?" if guess else f"`gpurig why {name}` shows what needs it."
    return BadInput.of("bad-flag", f"{project.spec_path} does not ask for {name}.", remedy)
