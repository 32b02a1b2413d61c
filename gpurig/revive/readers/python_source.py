"""One file of Python code, read with patterns.

Patterns read Python 2 code too, and take a tenth of the time that `ast` does.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from gpurig.frameworks import PACKAGES
from gpurig.revive.evidence import MOST_BYTES_PER_FILE, Strength

_MOST_NOTEBOOK_BYTES = 30_000_000  # Its outputs are in the same file.
_IMPORT = re.compile(
    r"\n[ \t]*+(?:import[ \t]+([\w., \t]+)|from[ \t]+([\w.]+)[ \t]+import[ \t]*"
    r"(\([^()]*|(?:[\w, \t*]|\\\n)*))"
)
_COMMENT_OR_STRING = re.compile(
    r"""#[^\n]*|\"\"\".*?\"\"\"|'''.*?'''|"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'""", re.DOTALL
)
ANY_FRAMEWORK = "|".join(name for it in PACKAGES.values() for name in (it.key, *it.aliases))
# The head of a block that runs only with some versions, or whose failure is expected.
_GUARD = re.compile(
    r"(?i)(try|except)\b|(el)?if\b.*(version|hasattr|available|type_checking|\bpy[23]|platform"
    rf"|find_spec|\bhas_|\b_?(is_)?({ANY_FRAMEWORK})_?[0-9])"
)


@dataclass(frozen=True)
class Import:
    """`from a import b as c` has the module a, the name a.b and the alias c."""

    module: str
    name: str
    alias: str | None
    offset: int


class PythonSource:
    def __init__(self, path: Path) -> None:
        is_notebook = path.suffix == ".ipynb"
        with path.open("rb") as file:
            raw = file.read(_MOST_NOTEBOOK_BYTES if is_notebook else MOST_BYTES_PER_FILE)
        # Python and Jupyter take UTF-8, and another encoding can show only in comments and strings.
        text = raw.decode("utf-8-sig", errors="replace")
        text = _code_cells(text) if is_notebook else text
        # With a line end before the first line, every line can be found by that one character.
        self.text = "\n" + text.replace("\r\n", "\n").replace("\r", "\n")

    def imports(self) -> Iterator[Import]:
        """Yield the absolute imports, including any that lie in a string."""
        for match in _IMPORT.finditer(self.text):
            plain, module, names = match.groups()
            offset = match.start(1 if plain else 2)
            for part in re.sub(r"#.*|[(\\]", " ", plain or names).split(","):
                if not (words := part.split()) or (module or words[0]).startswith("."):
                    continue
                alias = words[2] if len(words) == 3 and words[1] == "as" else None
                if plain:
                    yield Import(words[0], words[0], alias, offset)
                else:
                    yield Import(module, f"{module}.{words[0]}", alias or words[0], offset)

    def line_of(self, offset: int) -> int:
        return self.text.count("\n", 0, offset)

    @cached_property
    def _code(self) -> str:
        """The text with its comments and strings blanked out."""
        return _COMMENT_OR_STRING.sub(lambda it: " " * len(it[0]), self.text)

    def strength_at(self, offset: int) -> Strength | None:
        """How surely the code at an offset runs, or None if it is in a comment or a string."""
        if self._code[offset].isspace():
            return None
        start = self._code.rfind("\n", 0, offset)
        if re.search(r"hasattr|__version__", self._code[start : self._code.find("\n", offset)]):
            return "optional"
        heads = list(self._heads_above(offset))
        if any(map(_GUARD.match, heads)):
            return "optional"
        return "lazy" if heads else "required"

    def is_in_handler(self, offset: int) -> bool:
        return any(it.startswith("except") for it in self._heads_above(offset))

    def _heads_above(self, offset: int) -> Iterator[str]:
        """Yield the head of each enclosing block. An `else` is followed by its `if`."""
        end = self._code.rfind("\n", 0, offset)
        line = self.text[end + 1 : offset + 1]
        limit = len(line) - len(line.lstrip())
        while limit and end > 0:
            start = self._code.rfind("\n", 0, end)
            line, end = self._code[start + 1 : end], start
            if (head := line.lstrip()) and (indent := len(line) - len(head)) < limit:
                yield head
                limit = indent + head.startswith(("else", "elif", ")"))


def _code_cells(notebook: str) -> str:
    try:
        content = json.loads(notebook)
        sheets = content.get("worksheets") or [content]
        cells = [it for sheet in sheets for it in sheet["cells"] if it["cell_type"] == "code"]
        return "\n".join("".join(it.get("source") or it.get("input", "")) for it in cells)
    except (ValueError, LookupError, AttributeError, TypeError, RecursionError):
        return ""
