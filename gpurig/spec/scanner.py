"""Scans YAML in which look-alike characters stand where YAML's own spaces and quotes would.

PyYAML's scanner finds the structure with `peek` and copies values with `prefix`. Here the first
sees ASCII and the second sees the file, so the look-alikes work as syntax and values keep them.
"""

# PyYAML's scanner has no type annotations.
# mypy: allow-untyped-calls

import re
from collections.abc import Iterator
from typing import Any

import yaml

from gpurig.spec.problems import Problems
from gpurig.spec.text import DOUBLE_QUOTES, KEY_WITHOUT_SPACE, SINGLE_QUOTES, SPACES, ZERO_WIDTH

_FAST_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_NEEDS_LENIENCE = re.compile(
    rf"[\t\x80-\x9f{SPACES}{ZERO_WIDTH}{SINGLE_QUOTES}{DOUBLE_QUOTES}]"
    rf"|^{KEY_WITHOUT_SPACE.pattern}|^ +$",
    re.MULTILINE,
)
_BLANK = f" \t{SPACES}{ZERO_WIDTH}"
# What can follow a quoted value, outside brackets and within them.
_BLOCK_END = re.compile(rf"[ {ZERO_WIDTH}]*+(?:[#\n]|:\s|:?\Z)")
_FLOW_END = re.compile(rf"[ {ZERO_WIDTH}]*+[,\]}}:#\n]")
_NEXT_CURLY_VALUE = re.compile(rf" *[,:] *[{SINGLE_QUOTES}{DOUBLE_QUOTES}]")
_STRAIGHT = {
    "'": re.compile(r"'(?:[^']|'')*+'"),
    '"': re.compile(r'"(?:[^"\\]|\\.)*+"', re.DOTALL),
}
_SINGLE, _DOUBLE = f"'{SINGLE_QUOTES}", f'"{DOUBLE_QUOTES}'
_CURLY = {
    "'": re.compile(rf"[{_SINGLE}](?:[^{_SINGLE}]|[{_SINGLE}]{{2}})*+[{_SINGLE}]"),
    '"': re.compile(rf"[{_DOUBLE}](?:[^{_DOUBLE}\\]|\\.)*+[{_DOUBLE}]", re.DOTALL),
}


class CurlyQuoted(str):
    """The style of a scalar whose curly quotes could also be text. It holds the scalar's source."""


def yaml_events(text: str, problems: Problems) -> Iterator[yaml.Event]:
    """Yield the parser's events. A line that is indented with a tab is added to `problems`."""
    indents = re.findall(rf"(?m)^[{ZERO_WIDTH}]*+([ {SPACES}]*+)(?=[{_BLANK}]*+[^\n])", text)
    if margin := min(map(len, indents), default=0):  # The whole file is indented.
        text = re.sub(rf"(?m)^[{ZERO_WIDTH}]*+[ {SPACES}]{{{margin}}}", "", text)
    if not _NEEDS_LENIENCE.search(text):
        yield from yaml.parse(text, Loader=_FAST_LOADER)
        return
    loader: Any = _LenientLoader(text, problems)
    while loader.check_event():
        yield loader.get_event()


def _syntax_of(text: str) -> str:
    """Return text of the same length, in which whatever separates tokens is a space."""
    syntax = re.sub(f"[{SPACES}]", " ", text)
    syntax = re.sub(
        rf"[{ZERO_WIDTH}]+(\s|\Z)?",
        lambda run: run[0] if run[1] is None else " " * (len(run[0]) - len(run[1])) + run[1],
        syntax,
    )
    # A tab that indents stays: it is either text within a block, or an error.
    syntax = re.sub(r"(?m)(^[ \t]++(?=[^#\n]))|\t", lambda found: found[1] or " ", syntax)
    # Unlike libyaml, PyYAML ends a value within brackets at a question mark. The control
    # characters are what a comment in an unknown encoding decodes to.
    return re.sub(r"(?<=\S)\?|[\x80-\x9f]", "\ufffd", syntax)


class _LenientLoader(yaml.SafeLoader):
    def __init__(self, text: str, problems: Problems) -> None:
        self._text, self._syntax, self._problems = text, _syntax_of(text), problems
        self._tight_colon = -1
        super().__init__(self._syntax)
        self._characters = list(self._syntax + "\0")
        self.buffer = self._characters

    def prefix(self, length: int = 1) -> str:
        return self._text[self.index : self.index + length]

    def forward(self, length: int = 1) -> None:
        """Advance, counting two columns for a tab and none for a zero-width character."""
        for character in self.prefix(length):
            self.index = self.pointer = self.index + 1
            if character == "\n":
                self.line, self.column = self.line + 1, 0
            elif character not in ZERO_WIDTH:
                self.column += 2 if character == "\t" else 1

    def scan_to_next_token(self) -> None:
        reported = -1
        super().scan_to_next_token()
        while (character := self._characters[self.index]) in f"\t{ZERO_WIDTH}":
            if character == "\t" and reported != self.line:
                reported = self.line
                problem = "This line is indented with a tab."
                self._problems.add("spec-tab", self.line + 1, problem, "Use spaces.")
            self.forward()
            super().scan_to_next_token()

    def scan_block_scalar_indentation(self) -> tuple[list[str], int, yaml.Mark]:
        """Take a block's indentation from its first text, whatever the blank lines above hold."""
        breaks, _, end = super().scan_block_scalar_indentation()
        return breaks, self.column, end

    def check_value(self) -> bool:
        return self.index == self._tight_colon or bool(super().check_value())

    def fetch_plain(self) -> None:
        """Read a value that starts and ends with a quote, curly or not, as a quoted value."""
        character = self._characters[self.index]
        quote = "'" if character in SINGLE_QUOTES else '"' if character in DOUBLE_QUOTES else ""
        if not quote or not (quoted := self._whole_value(_CURLY[quote])):
            super().fetch_plain()
            return
        self._straighten(quoted, quote)
        super().fetch_flow_scalar(quote)
        needs_quotes = r": | #|\n" + (r"|[,\[\]{}]" if self.flow_level else "")
        if quoted[0][-1] != quote and not re.search(needs_quotes, quoted[0]):
            token = self.tokens[-1]
            assert isinstance(token, yaml.ScalarToken)
            token.style = CurlyQuoted(self._text[quoted.start() : quoted.end()])

    def fetch_flow_scalar(self, style: str) -> None:
        """Let a curly quote close a straight one, unless a straight quote does so properly."""
        curly = self._whole_value(_CURLY[style])
        if curly and curly[0][-1] != style:
            straight = self._whole_value(_STRAIGHT[style])
            if (
                straight is None
                # A value's further lines are indented, so this quote belongs to a later value.
                or re.search(rf"\n {{0,{max(self.indent, 0)}}}\S", straight[0])
                or (self.flow_level and _NEXT_CURLY_VALUE.match(self._syntax, curly.end()))
            ):
                self._straighten(curly, style)
        super().fetch_flow_scalar(style)

    def scan_plain(self) -> yaml.ScalarToken:
        """End a top-level key at its colon, even where no space follows."""
        key = KEY_WITHOUT_SPACE.match(self._syntax, self.index) if self.column == 0 else None
        if key is None:
            return super().scan_plain()
        start = self.get_mark()
        self.forward(len(key[1]))
        self._tight_colon = self.index
        return yaml.ScalarToken(key[1], True, start, start)

    def _whole_value(self, quoted: re.Pattern[str]) -> re.Match[str] | None:
        """Match a pair of quotes that opens here and closes where a value can end."""
        found = quoted.match(self._syntax, self.index)
        end = _FLOW_END if self.flow_level else _BLOCK_END
        return found if found and end.match(self._syntax, found.end()) else None

    def _straighten(self, quoted: re.Match[str], quote: str) -> None:
        """Make the scanner see the curly quotes of this value as YAML's own."""
        curly = SINGLE_QUOTES if quote == "'" else DOUBLE_QUOTES
        self._characters[quoted.start() : quoted.end()] = re.sub(f"[{curly}]", quote, quoted[0])
