"""Undoes what editors, web pages and habits do to a file, keeping its line numbers."""

import codecs
import re
import textwrap

from gpurig.spec.problems import Problems

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # Before UTF-16, whose mark begins the same.
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_LOOKALIKES = str.maketrans(
    dict.fromkeys("\u00a0\u2002\u2003\u2009\u202f\u3000\u0085\u2028\u2029\f", " ")
    | dict.fromkeys("\u2018\u2019", "'")
    | dict.fromkeys("\u201c\u201d", '"')
    | dict.fromkeys("\u200b\u2060\ufeff", "")
)
_KEY_WITHOUT_SPACE = re.compile(r"^([A-Za-z_]+):(?=[^\s/])", re.MULTILINE)


def typed_lines(raw: bytes) -> list[str]:
    return re.split(r"\r{0,2}\n|\r", _decode(raw).translate(_LOOKALIKES).rstrip("\x1a"))


def clean_text(raw: bytes, problems: Problems) -> str:
    lines = typed_lines(raw)
    for number, line in enumerate(lines, start=1):
        content = line.lstrip()
        if content and not content.startswith("#") and "\t" in line[: -len(content)]:
            problems.add("spec-tab", number, "This line is indented with a tab.", "Use spaces.")
    # Reading on with spaces finds the file's other errors in the same run.
    spaced = textwrap.dedent("\n".join(line.replace("\t", "  ") for line in lines))
    return _KEY_WITHOUT_SPACE.sub(r"\1: ", spaced)


def wide_encoding(start: bytes) -> str | None:
    """UTF-16 or UTF-32, if a file that starts so is in one, with or without a byte-order mark."""
    for mark, encoding in _BYTE_ORDER_MARKS:
        if start.startswith(mark):
            return encoding
    if start[1:4:2] == b"\0\0":
        return "utf-16-le"
    return "utf-16-be" if start[0:3:2] == b"\0\0" else None


def _decode(raw: bytes) -> str:
    if encoding := wide_encoding(raw):
        return raw.decode(encoding, errors="replace")
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return raw.removeprefix(codecs.BOM_UTF8).decode("cp1252", errors="replace")
