"""The functions of gpurig.spec.text that rewrote a YAML file or guessed its encoding."""

import codecs

from gpurig.spec.problems import Problems
from gpurig.spec.text import normalize, normalize_yaml
from gpurig.text import decode


def clean_text(raw: bytes, problems: Problems) -> str:
    text = normalize(decode(raw))
    for number, line in enumerate(text.split("\n"), start=1):
        content = line.lstrip()
        if content and not content.startswith("#") and "\t" in line[: -len(content)]:
            problems.add("spec-tab", number, "This line is indented with a tab.", "Use spaces.")
    return normalize_yaml(text)


def wide_encoding(start: bytes) -> str | None:
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if start[1:4:2] == b"\0\0":
        return "utf-16-le"
    return "utf-16-be" if start[0:3:2] == b"\0\0" else None
