"""The characters that editors and web pages put in place of ASCII spaces and quotes.

They count as their ASCII counterparts in syntax, names and versions, and are kept everywhere else.
"""

import re
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from gpurig.text import decode

SPACES = "\u00a0\u2002\u2003\u2009\u202f\u3000\u0085\u2028\u2029\f"
ZERO_WIDTH = "\u200b\u2060\ufeff"
SINGLE_QUOTES = "\u2018\u2019"
DOUBLE_QUOTES = "\u201c\u201d"
_TO_ASCII = str.maketrans(
    dict.fromkeys(SPACES, " ")
    | dict.fromkeys(SINGLE_QUOTES, "'")
    | dict.fromkeys(DOUBLE_QUOTES, '"')
    | dict.fromkeys(ZERO_WIDTH, "")
)
KEY_WITHOUT_SPACE = re.compile(r"([A-Za-z_]+):(?=[^\s/])")
_normalizing_files = ContextVar("normalizing_files", default=False)


def normalize(text: str) -> str:
    """Return the text with ASCII spaces and quotes, and without zero-width characters."""
    return text.translate(_TO_ASCII)


def normalize_name(text: str) -> str:
    """Return a key, a name or a version in the form in which it is parsed."""
    return normalize(text).replace("\t", "  ").strip()


def normalized_lines(raw: bytes) -> list[str]:
    """Return a file's normalized lines, for a reader that looks only for names and versions."""
    return normalize(decode(raw)).split("\n")


@contextmanager
def normalizing_whole_files() -> Iterator[None]:
    """Within this block, read projects as gpurig 0.1.0 does, which normalizes values too.

    A lock from that release pins what this reading gives, and has to keep building its image.
    """
    token = _normalizing_files.set(True)
    try:
        yield
    finally:
        _normalizing_files.reset(token)


def is_normalizing_whole_files() -> bool:
    return _normalizing_files.get()


def read_lines(raw: bytes) -> list[str]:
    """Return the lines of a requirements file or an ignore file."""
    return normalized_lines(raw) if is_normalizing_whole_files() else decode(raw).split("\n")


def normalize_yaml(text: str) -> str:
    """Return the YAML that is parsed under `normalizing_whole_files`."""
    spaced = textwrap.dedent(normalize(text).replace("\t", "  "))
    return re.sub(f"(?m)^{KEY_WITHOUT_SPACE.pattern}", r"\1: ", spaced)
