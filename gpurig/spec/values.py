"""Parsers for the single values of a spec.

Each takes the text of one value and returns its canonical form, or raises BadValue. A parser that
can return None does so for `none`, which unsets the key.
"""

import os
import re

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import InvalidName, canonicalize_name

from gpurig.compat.cards import canonical_card, card_names
from gpurig.compat.tables import load_table
from gpurig.frameworks import PACKAGES, imitated_by
from gpurig.spec.model import FORMAT, IMAGE_PREFIX, NEWEST, NONE
from gpurig.spec.problems import closest, quoted
from gpurig.toolkits import TOOLKITS
from gpurig.versions import numbers

_VERSION = re.compile(r"(?:==?|[vV])? *([0-9]{1,4}(?:\.[0-9]{1,4}){1,2})(?:\.\*|\.x)?")
_APT_PACKAGE = re.compile(r"([a-z0-9][a-z0-9+.-]{0,200}[a-z0-9+])(=[0-9][A-Za-z0-9.+:~-]{0,200})?")
# Maps each pip name of a package that only its spec key may name to that key.
_KEY_FOR = {
    name: key
    for key, it in PACKAGES.items()
    for name in (it.distribution, *it.aliases)
    if it.only_by_key
}
_LONGEST_REQUIREMENT = 1000
# The prefix appears in the #! line of scripts, and the kernel limits the length of that line.
_LONGEST_PREFIX = 100
_SYSTEM_FOLDERS = re.compile(
    r"/[^/]*|/usr/local/cuda(/.*)?|/usr/local(/(s?bin|etc|include|lib|share))?"
    r"|/(s?bin|boot|dev|etc|lib(64)?|proc|sys|usr(?!/local/))/.*|~"
)
_YES = ("true", "yes", "on")
_NO = ("false", "no", "off")


class BadValue(Exception):
    """A value cannot be used. The caller adds the key and the line to make a finding."""

    def __init__(self, problem: str, remedy: str) -> None:
        self.problem = problem
        self.remedy = remedy


def version(text: str, example: str) -> str:
    """Return a version of two or three numbers, without a leading == or v or a closing wildcard."""
    if match := _VERSION.fullmatch(text):
        return ".".join(str(int(part)) for part in match[1].split("."))
    parts = re.findall(r"[0-9]{1,4}", text[:100])
    guess = ".".join(parts[:3]) if len(parts) > 1 else example
    raise BadValue(f"{quoted(text)} is not a version.", f"Write it like {guess}.")


def cuda(text: str) -> str:
    return version(text, "10.2")


def python(text: str) -> str:
    found = version(text, "3.10")
    if found == "3.1":
        raise BadValue("3.1 is what 3.10 becomes when a tool reads it as a number.", "Write 3.10.")
    oldest = load_table("toolkits")["spec_pythons"][0]
    if numbers(found) < numbers(oldest) or not found.startswith("3."):
        problem = f"gpurig cannot build with Python {found}."
        remedy = f"Use {oldest} or later, like 3.10."
        if found.startswith("2."):
            problem += " Its resolver and its checks need Python 3."
            remedy = f"Port the code to {oldest}, which most packages of that time support too."
        raise BadValue(problem, remedy)
    return found


def optional_version(text: str, example: str) -> str | None:
    """Return the version, or None for `none` and the forms of `false`."""
    return None if text.lower() in (NONE, *_NO) else version(text, example)


def toolkit(text: str) -> str:
    if text.lower() not in (sources := list(TOOLKITS)):
        guess = closest(text, sources)
        remedy = f"Did you mean {guess}?" if guess else f"Use one of {', '.join(sources)}."
        raise BadValue(f"{quoted(text)} is not a source that gpurig installs from.", remedy)
    return text.lower()


def library(text: str) -> str | None:
    """Return a cuDNN or NCCL version of one to four numbers, or NEWEST for `true`."""
    if text.lower() in (NONE, *_NO, *_YES):
        return NEWEST if text.lower() in _YES else None
    if found := re.fullmatch(r"(?:==?|[vV])? *([0-9]{1,4}(?:\.[0-9]{1,4}){0,3})(?:\.[*x])?", text):
        return found[1]
    raise BadValue(f"{quoted(text)} is not a version.", "Write true, or a version like 7.6.5.")


def sha256(text: str) -> str | None:
    digest = text.lower().removeprefix("sha256:")
    if digest != NONE and not re.fullmatch("[0-9a-f]{64}", digest):
        raise BadValue(f"{quoted(text)} is not a sha256.", "Copy what `sha256sum FILE` prints.")
    return None if digest == NONE else digest


def spec_format(text: str) -> int:
    """Return the number of the spec's format, which must be the one that this release reads."""
    if text != str(FORMAT):
        problem = f"This gpurig reads spec format {FORMAT}, not {quoted(text)}."
        raise BadValue(problem, "Upgrade gpurig, or remove the key.")
    return FORMAT


def switch(text: str) -> bool:
    """Return the boolean that true, yes, on, false, no or off stands for."""
    if text.lower() not in (*_YES, *_NO):
        raise BadValue(f"{quoted(text)} is neither true nor false.", "Write true or false.")
    return text.lower() in _YES


def path(text: str) -> str | None:
    if "\0" in text or "://" in text:
        raise BadValue(f"{quoted(text)} is not a path.", "Name a file or folder on this machine.")
    return None if text.lower() == NONE else os.path.normpath(text)


def prefix(text: str) -> str | None:
    """Return the folder for the environment on a host, or None for the default folder."""
    if text.lower() == NONE:
        return None
    folder = re.sub(r"^\$(HOME|\{HOME\})(?=/)", "~", os.path.normpath(re.sub("/+", "/", text)))
    example = "Name a folder of its own, as in /opt/envs/old or ~/envs/old."
    if _SYSTEM_FOLDERS.fullmatch(folder) or folder.startswith(f"{IMAGE_PREFIX}/"):
        raise BadValue(f"{quoted(text)} belongs to the system or to another environment.", example)
    if not folder.startswith(("/", "~/")):
        raise BadValue(f"{quoted(text)} starts with neither / nor ~/.", example)
    if not re.fullmatch(r"~?[\w./+@-]+", folder, re.ASCII) or len(folder) > _LONGEST_PREFIX:
        remedy = f"Use up to {_LONGEST_PREFIX} letters, digits and . _ + @ - /, without spaces."
        raise BadValue(f"{quoted(text)} cannot stand in a script's first line.", remedy)
    return None if folder == IMAGE_PREFIX else folder


def card(text: str) -> str:
    if name := canonical_card(text):
        return name
    guess = closest(text, card_names())
    raise BadValue(
        f"{quoted(text)} is not a card or instance type that gpurig knows.",
        (f"Did you mean {guess}? " if guess else "")
        + "Any card can be named by its compute capability, as in sm_37.",
    )


def apt_package(text: str) -> str:
    name, equals, pinned = text.partition("=")
    package = name.lower() + equals + pinned
    if not _APT_PACKAGE.fullmatch(package):
        problem = f"{quoted(text)} is not the name of a Debian package."
        raise BadValue(problem, "Write a name such as git, or name=version.")
    return package


def parse_requirement(text: str) -> Requirement | None:
    """Return None for text that is no requirement, or whose canonical form would be none."""
    try:
        parsed = Requirement(text)
        # The parser lets a name end in an underscore.
        for name in (parsed.name, *parsed.extras):
            canonicalize_name(name, validate=True)
        # It also expands the escapes in a marker.
        return parsed if str(parsed).isprintable() and Requirement(str(parsed)) else None
    except (InvalidRequirement, InvalidName, RecursionError):
        return None


def requirement(text: str) -> str:
    """Return a pip requirement in canonical form. URLs and the frameworks' packages are refused."""
    is_readable = len(text) <= _LONGEST_REQUIREMENT and text.isprintable()
    if not (parsed := parse_requirement(text) if is_readable else None):
        example = "Write a name with an optional version, as in onnx or scipy==1.10.1."
        raise BadValue(f"{quoted(text)} is not a pip requirement.", example)
    parsed.name = canonicalize_name(parsed.name)
    if parsed.url:
        remedy = "Put that line in a file, and name the file under requirements."
        raise BadValue(f"{parsed.name} is given by an address.", remedy)
    if real := imitated_by(parsed.name):
        problem = f"{parsed.name} on PyPI is not published by {real.publisher} {real.label}."
        raise BadValue(
            problem, f"Use the {real.key} key instead, as in `{real.key}: {real.example}`."
        )
    if key := _KEY_FOR.get(parsed.name):
        problem = f"Listed here, {parsed.name} would not be checked against CUDA and the GPUs."
        raise BadValue(problem, f"Use the {key} key instead.")
    return str(parsed)
