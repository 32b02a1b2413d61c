"""Reads requirements files and the pip section of a conda environment file."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from gpurig.findings import BadInput, Finding
from gpurig.spec.addresses import is_address
from gpurig.spec.problems import MOST_REPORTED, Problems, quoted
from gpurig.spec.requirement_lines import PROJECT_FILES, Line, name_in, normalize_line, parse_line
from gpurig.spec.text import SPACES, ZERO_WIDTH, normalize_name, read_lines
from gpurig.spec.tree import Node, parse
from gpurig.spec.values import BadValue
from gpurig.text import decode

MOST_BYTES = 5_000_000  # Hashes make a file long.
MOST_LINES = 5000
MOST_FILES = 100
BAD_LINE, UNUSABLE_HASH = "bad-requirement", "hash-unusable"
_HASH = re.compile(r"--hash[= ] *sha256:([0-9a-fA-F]{64})")
_OPTION = re.compile(r"(--[a-z-]+|-[a-zA-Z])[ \t=]*(.*)")
_BLANK = f" \t{SPACES}{ZERO_WIDTH}"
_COMMENT = re.compile(rf"(?:^|\s)[{ZERO_WIDTH}]*+#.*")
_INCLUDES = {"-r": False, "--requirement": False, "-c": True, "--constraint": True}
IndexKind = Literal["main", "extra", "links"]
_INDEXES: dict[str, IndexKind] = {
    **dict.fromkeys(["-i", "--index-url"], "main"),
    **dict.fromkeys(["-f", "--find-links"], "links"),
    "--extra-index-url": "extra",
}
# These options choose how pip works, and not what it installs.
_WITHOUT_EFFECT = re.compile(
    r"-[Uqv]|--(trusted-host|prefer-binary|require-hashes|use-.*|upgrade|user|no-cache-dir|pre"
    r"|allow-.*|process-dependency-links|no-index|(no|only)-binary|no-build-isolation|no-deps)"
)


@dataclass(frozen=True)
class Index:
    """A package index or a page of links that a requirements file names."""

    kind: IndexKind
    address: str  # As written, including any credentials.


@dataclass(frozen=True)
class Fault:
    """A finding about one line, with the text of that line."""

    finding: Finding
    text: str = ""
    name: str | None = None  # The package that the line names.


@dataclass
class Requirements:
    """Everything that was read from some requirements files and the files that they include."""

    lines: list[Line] = field(default_factory=list)
    indexes: list[Index] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)

    @property
    def findings(self) -> list[Finding]:
        return [fault.finding for fault in self.faults]


def read_requirements(
    paths: Iterable[Path], spec_folder: Path, without: Collection[str] = ()
) -> Requirements:
    """Read the files, skipping the packages in `without`. A bad line becomes a fault."""
    reader = _Reader(spec_folder, without)
    for path in paths:
        reader.read(path, is_constraint=False)
    return reader.found


def is_environment(path: Path) -> bool:
    return path.suffix.lower() in (".yml", ".yaml")


def environment_dependencies(path: Path) -> list[Node]:
    """Return the items of a conda environment's `dependencies`."""
    dependencies = _child(read_environment(path), "dependencies")
    assert dependencies
    return [replace(it, text=normalize_name(it.text)) for it in dependencies.children]


def read_environment(path: Path) -> Node:
    """Return the top of a conda environment file, which is a mapping with `dependencies`."""
    problems = Problems(str(path))
    root = parse(decode(_bytes(path)), problems)
    if root is None or _child(root, "dependencies") is None:
        remedy = "Name a conda environment file, or a requirements.txt."
        problems.stop(BAD_LINE, None, "This file has no `dependencies`.", remedy)
    return root


def misplaced_pip_lines(path: Path) -> list[Node]:
    """Return what an environment file lists under `pip` in a way that conda does not read."""
    top = _child(read_environment(path), "pip")
    sections = filter(None, (_child(it, "pip") for it in environment_dependencies(path)))
    found = [it for it in sections if it.kind == "text"]
    return [it for it in (*found, *([top, *top.children] if top else ())) if it.text.strip()]


def _misplaced_pip_lines(path: Path) -> Iterator[Finding]:
    for it in misplaced_pip_lines(path):
        problem = f"{quoted(it.text)} is not in a list under `- pip:`, so conda does not read it."
        remedy = "Move it there, unless the spec has it under pip."
        yield Finding("requirement-ignored", "warning", problem, remedy, str(path), it.line)


def _child(mapping: Node | None, key: str) -> Node | None:
    children = mapping.children if mapping and mapping.kind == "mapping" else []
    pairs = zip(children[::2], children[1::2], strict=True)
    return next((value for name, value in pairs if name.text == key), None)


def _bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        raw = file.read(MOST_BYTES + 1)
    if len(raw) > MOST_BYTES:
        raise _past_a_limit(path, f"The file is over {MOST_BYTES // 10**6} MB.")
    return raw


def _past_a_limit(path: Path, problem: str) -> BadInput:
    remedy = "Is this a list of requirements?"
    return BadInput(Finding("spec-limit", "error", problem, remedy, str(path)))


def logical_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield the number and text of each pip line, with continuations joined and no comments.

    A setup.py or pyproject.toml stands for an editable install of its folder.
    """
    if path.name in PROJECT_FILES:
        yield 1, "-e ."
        return
    if is_environment(path):
        sections = filter(None, (_child(it, "pip") for it in environment_dependencies(path)))
        lines = ((it.line, normalize_line(it.text)) for pip in sections for it in pip.children)
        yield from ((number, text) for number, text in lines if text)
        return
    pending: list[str] = []
    for number, line in enumerate([*read_lines(_bytes(path)), ""], start=1):
        pending.append(_COMMENT.sub("", line).rstrip(_BLANK))
        if not pending[-1].endswith("\\"):
            if text := normalize_line("".join(part.removesuffix("\\") for part in pending)):
                yield number - len(pending) + 1, text
            pending = []


def _passed_over(
    body: str, options: Sequence[str], has_sha256: bool, where: Line
) -> Iterator[Finding]:
    """Yield a finding for each hash or option of a requirement that gpurig does not use."""
    for option in (it.strip() for it in options):
        name = re.split("[ =]", option)[0]
        if name == "--hash" and not _HASH.fullmatch(option):
            # pip accepts a file that has any one of its hashes.
            code = "requirement-ignored" if has_sha256 else UNUSABLE_HASH
            problem = f"{quoted(option)} cannot be checked: gpurig checks a sha256 of 64 digits."
            yield where.finding(code, "warning", problem, "Give what `pip hash FILE` prints.")
        elif name != "--hash" and name not in _INDEXES:
            problem = f"{quoted(option)} is not used, since a lock has no options for one package."
            remedy = "If the package needs it, build it in a step."
            yield where.finding("requirement-ignored", "warning", problem, remedy)
    if other := re.search(r"[#&](md5|sha1|sha224|sha384|sha512)=", body):
        problem = f"The {other[1]} in this address is not checked."
        yield where.finding(
            "requirement-ignored", "warning", problem, "Give #sha256= in its place."
        )


class _Reader:
    def __init__(self, spec_folder: Path, without: Collection[str]) -> None:
        self.found = Requirements()
        self._spec_folder, self._without = spec_folder, without
        self._seen: set[tuple[Path, bool]] = set()

    def read(self, path: Path, is_constraint: bool) -> None:
        if (path.resolve(), is_constraint) in self._seen:
            return
        self._seen.add((path.resolve(), is_constraint))
        self.found.files.append(path.resolve())
        if len(self._seen) > MOST_FILES:
            raise _past_a_limit(path, f"Over {MOST_FILES} files include one another.")
        if is_environment(path):
            self.found.faults += map(Fault, _misplaced_pip_lines(path))
        for number, text in logical_lines(path):
            where = Line(file=os.path.normpath(path), number=number, is_constraint=is_constraint)
            try:
                self._read_line(text, path, where)
            except BadValue as error:
                finding = where.finding(BAD_LINE, "error", error.problem, error.remedy)
                self.found.faults.append(Fault(finding, text, name_in(text)))
            if len(self.found.lines) > MOST_LINES or len(self.found.faults) > 10 * MOST_REPORTED:
                raise _past_a_limit(path, f"There are over {MOST_LINES:,} lines, or 1,000 faults.")

    def _read_line(self, text: str, path: Path, where: Line) -> None:
        if not (option := _OPTION.fullmatch(text)):
            return self._add(text, path, where)
        name, value = option[1], option[2].strip("\"'")
        if name in ("-e", "--editable"):
            return self._add(value, path, replace(where, editable=True))
        if name in _INCLUDES:
            included = path.parent / value.removeprefix("file:").replace("\\", "/")
            if not os.path.isfile(included):
                raise BadValue(
                    f"{quoted(value)} is not a file.", "Name one, relative to this file."
                )
            return self.read(included, where.is_constraint or _INCLUDES[name])
        return self._read_options(re.split(r"[ \t]+", text), path, where)

    def _read_options(self, words: Sequence[str], path: Path, where: Line) -> None:
        for option in map(_OPTION.fullmatch, re.split(r" (?=-)", " ".join(words))):
            if option and option[1] in _INDEXES:
                self._add_index(_INDEXES[option[1]], option[2].strip("\"'"), path)
            elif option and _WITHOUT_EFFECT.fullmatch(option[1]):
                problem = f"{option[1]} has no effect on a lock."
                note = where.finding("requirement-ignored", "note", problem, "Nothing need change.")
                self.found.faults.append(Fault(note))
            else:
                raise BadValue(
                    f"{quoted(' '.join(words))} is not an option of pip's.", "Remove it."
                )

    def _add_index(self, kind: IndexKind, address: str, path: Path) -> None:
        if not is_address(address) and not address.startswith("${"):
            if not address or not os.path.exists(path.parent / address):
                raise BadValue(f"{quoted(address)} is not an address or a folder.", "Correct it.")
            address = (path.parent / address).resolve().as_uri()
        if Index(kind, address) not in self.found.indexes:
            self.found.indexes.append(Index(kind, address))

    def _add(self, text: str, path: Path, where: Line) -> None:
        body, *options = re.split(r"\s(?=--?[a-z])", text)
        if name_in(body) in self._without:
            return
        # pip resolves a path from its working folder, which is usually the project's root.
        folders = [path.parent, path.absolute().parent.parent, self._spec_folder]
        line = parse_line(
            f"./{body}" if where.editable and body.isalnum() else body.strip(), folders
        )
        hashes = [it[1].lower() for option in options if (it := _HASH.fullmatch(option.strip()))]
        self.found.faults += map(Fault, _passed_over(body, options, bool(hashes), where))
        # PyTorch's install commands get pasted with their index on the same line.
        if indexes := [it for it in options if re.split("[ =]", it)[0] in _INDEXES]:
            self._read_options(indexes, path, where)
        self.found.lines.append(
            replace(
                line,
                file=where.file,
                number=where.number,
                is_constraint=where.is_constraint,
                editable=where.editable and line.path is not None and line.path.is_dir(),
                hashes=(*line.hashes, *hashes),
            )
        )
