"""Compares version strings, and reads the CUDA tag of a wheel's version."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

NONE = "none"

_VERSION = re.compile(r"([0-9.]*[0-9])(?:\.post[0-9]+)?([^+]*)(?:\+(.*))?")
_CUDA_TAG = re.compile(r"cu([0-9]{1,2})([0-9])\b")


@cache
def numbers(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in version.split("."))


def series(version: str) -> str:
    """The major and minor parts: 10.2 for 10.2.89."""
    return ".".join(version.split(".")[:2])


def newest_of(version: str) -> tuple[float, ...]:
    """For comparisons in which a short version, such as driver 470, means its newest release."""
    return (*numbers(version), float("inf"))


def within(version: str, prefix: str) -> bool:
    """Whether 1.12.1 is one of the releases that 1.12 stands for."""
    return f"{version}.".startswith(f"{prefix}.")


def cuda_serves(toolkit: str, built_for: str) -> bool:
    return series(toolkit) == series(built_for) or is_minor_compatible(toolkit, built_for)


def is_minor_compatible(toolkit: str, built_for: str) -> bool:
    """From CUDA 11 on, the libraries of a later minor version keep their names and interface."""
    major = numbers(built_for)[0]
    return major >= 11 and numbers(built_for) <= numbers(toolkit) < (major + 1,)


@dataclass(frozen=True)
class BuildVersion:
    """A version as torch.__version__ shows it, such as 1.12.1+cu113."""

    release: str
    cuda: str | None
    cpu_only: bool
    # A nightly, a source build, or a build for another vendor's cards.
    unofficial: bool

    @staticmethod
    @cache
    def of(text: str) -> "BuildVersion":
        parts = _VERSION.fullmatch(text)
        assert parts, text
        tag = parts[3] or ""
        cuda = _CUDA_TAG.match(tag)
        cpu_only = tag.startswith("cpu")
        unofficial = bool(parts[2] or (tag and not cuda and not cpu_only))
        return BuildVersion(
            parts[1], f"{cuda[1]}.{cuda[2]}" if cuda else None, cpu_only, unofficial
        )


def tagged(release: str, cuda: str) -> str:
    return f"{release}+cu{series(cuda).replace('.', '')}"


def has_python(pythons: Sequence[str], python: str) -> bool:
    """A closing + in the list stands for every later Python too."""
    return series(python) in pythons or any(
        listed.endswith("+") and numbers(python) >= numbers(listed[:-1]) for listed in pythons
    )
