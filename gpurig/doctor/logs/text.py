"""Reads a log in pieces, removing the colours, escapes and prefixes that were added to it."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import BinaryIO

from gpurig.compat import breaks
from gpurig.findings import BadInput
from gpurig.text import encoding_of

PIECE_BYTES = 1 << 17
# Each piece starts with the end of the last, so that no message is cut in two.
OVERLAP_BYTES = 1 << 13
_LONGEST_QUOTE = 240
_NOT_TEXT = {
    b"\x1f\x8b": "compressed with gzip",
    b"\xfd7zXZ": "compressed with xz",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"PK\x03\x04": "a zip archive",
    b"\x89PNG": "a picture",
    b"\xff\xd8\xff": "a picture",
    b"%PDF": "a PDF",
    b"\x7fELF": "a program",
    b"LPKSHHRH": "a binary journal",
}

_SPELT_ESCAPES = dict.fromkeys(
    (b"\\u001b[", b"\\u001B[", b"\\x1b[", b"\\033[", b"\\e[", b"^[[", b"#033["), b"\x1b["
)
# Pasting often loses the escape character and leaves the rest.
_COLOURS = (re.compile(rb"\x1b\[[0-9;?]{0,20}[A-Za-z]"), re.compile(rb"\[[0-9][0-9;]{0,20}m"))
# A line break that was written as \n becomes \r, which leaves the numbering of lines as it was.
# The exceptions are folders in Windows paths.
_ESCAPED_BREAK = re.compile(rb"\\(?:r\\{1,4})?n(?!v(?:cc|idia|cuda|ml|rtc)|umpy)")
_ESCAPED_TAB = re.compile(rb"\\t(?!orch|vm|ensor)")
_ESCAPED_CHARACTER = re.compile(rb"\\u([0-9a-f]{4})")
_ENTITIES = {
    b"#012": b"\r",
    b"<br>": b"\r",
    b"&quot;": b'"',
    b"&#39;": b"'",
    b"&#x27;": b"'",
    b"&gt;": b">",
    b"&lt;": b"<",
    b"&nbsp;": b" ",
}
_JSON_LOG_TAIL = re.compile(rb'","stream":"std(?:out|err)"[^\n]{0,200}')
_TIME = rb"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?(?:Z|[+-]\d\d:?\d\d)?"
_DATE = rb"(?:\d{4}[-/]\d\d[-/]\d\d[T ]|(?:[A-Z][a-z]{2} ){1,2} ?\d\d? )"
_PROCESS = rb"[\w.-]{1,64} [\w./@()-]{1,64}(?:\[\d{1,8}\])?:(?= )"
_PREFIXES = (
    _DATE + _TIME + rb" " + _PROCESS,  # syslog
    rb"\[?" + _DATE + rb"?" + _TIME + rb"(?: \d{4})?\]?:?(?: std(?:out|err) [FP])?",
    rb"\[ {0,8}\+?\d{1,9}\.\d{1,9}\](?: cloud-init\[\d{1,8}\]:)?",  # dmesg
    rb"#\d{1,4} (?:\d{1,5}\.\d{1,3})?|\d{1,5}\.\d{1,3}(?= )",  # BuildKit
    rb"(?=[\w.-]{3,68}+ {1,40}+\|)[\w.-]{1,64}[_-]\d{1,3} +\|",  # Compose
    rb"\[(?:rank|default|pod/)[\w./-]{0,80}\]:?|\([\w .]{0,40}pid=[^)\n]{1,40}\)",  # torchrun, Ray
    rb'NVRM:|kernel:|remote:|\{"log":"|E {3}|\d{1,4}:(?= )|>(?=[ >])|\|',
    rb"(?:==> )?(?:amazon-ebs|default)[\w.-]{0,60}:",  # Packer, Vagrant
)
_ANY_PREFIXES = rb"(?:[ \t]{0,16}+(?:" + rb"|".join(_PREFIXES) + rb")){1,6}"
_LINE_STARTS = {ending: re.compile(ending + _ANY_PREFIXES) for ending in (b"\n", b"\r")}

IGNORED = breaks.IGNORED.encode()
_DROPPED = IGNORED + bytes(range(32)) + b"\x7f"
_CONTROLS = bytes(set(range(32)) - set(b"\t\n\r\x1b")) + b"\x7f"
_ONLY_ASCII = bytes(range(128)) + b" " * 128


@dataclass(frozen=True)
class Piece:
    """A part of a log, in the forms that messages are matched against."""

    text: bytes  # ASCII, without colours and the loggers' prefixes.
    first_line: int

    @cached_property
    def words(self) -> bytes:
        """The text in lower case, with one space between words."""
        return b" ".join(self.text.lower().replace(b"\\", b" ").split())

    @cached_property
    def words_unwrapped(self) -> bytes:
        """Like `words`, but with lines joined directly, since a terminal can wrap within a word."""
        return b" ".join(self.text.lower().translate(None, b"\r\n").split())

    @cached_property
    def squeezed(self) -> bytes:
        """The text in lower case, without spaces, quotes, brackets or control characters."""
        return self.text.lower().translate(None, _DROPPED)

    def quote(self, start: int, end: int) -> tuple[int, str]:
        """Return the line number and the original wording of a span of the squeezed text."""
        first, last = self._unsqueezed(start), self._unsqueezed(end - 1)
        lowest = max(first - _LONGEST_QUOTE // 3, 0)
        opening = max(lowest, *(self.text.rfind(it, lowest, first) + 1 for it in (b"\n", b"\r")))
        rest = re.match(rb"[^\n\r]{0,%d}" % _LONGEST_QUOTE, self.text[last:])
        span = self.text[opening : last + (rest.end() if rest else 0)]
        words = " ".join(span.replace(b"\x1b", b"").decode().split())
        shortened = words if len(words) <= _LONGEST_QUOTE else f"{words[:_LONGEST_QUOTE]}..."
        return self.first_line + self.text.count(b"\n", 0, first), shortened

    def around(self, position: int, before: int, after: int) -> tuple[str, str]:
        """Return the original text on each side of a position in the squeezed text."""
        at = self._unsqueezed(position)
        return self.text[max(at - before, 0) : at].decode(), self.text[at : at + after].decode()

    def _unsqueezed(self, position: int) -> int:
        """Return the offset in `text` of the byte at this position in `squeezed`."""
        low, high = 0, len(self.text) - 1
        while low < high:
            middle = (low + high) // 2
            kept = len(self.text[low : middle + 1].translate(None, _DROPPED))
            if kept > position:
                high = middle
            else:
                low, position = middle + 1, position - kept
        return low


def pieces(stream: BinaryIO, name: str) -> Iterator[Piece]:
    """Yield a log in overlapping pieces. The first piece decides the encoding."""
    raw = stream.read(PIECE_BYTES)
    for magic, kind in _NOT_TEXT.items():
        if raw.startswith(magic):
            remedy = "Give its text, as in `zcat FILE | gpurig doctor --log -`."
            raise BadInput.of("bad-log", f"{name} is {kind}, not text.", remedy)
    decoder = codecs.getincrementaldecoder(encoding_of(raw))("replace")
    carried, line = b"", 1
    while raw:
        plain = carried + decoder.decode(raw).encode().translate(_ONLY_ASCII, _CONTROLS)
        # A line break is put in front, because prefixes are only removed after one.
        yield Piece(_cleaned(b"\r" + plain), line)
        carried = plain[-OVERLAP_BYTES:]
        line += plain.count(b"\n") - carried.count(b"\n")
        raw = stream.read(PIECE_BYTES)


def _cleaned(text: bytes) -> bytes:
    text = _replaced(text, _SPELT_ESCAPES)
    for colour in _COLOURS:
        text = colour.sub(b"", text)
    if b"\\" in text:
        text = _ESCAPED_TAB.sub(b" ", _ESCAPED_BREAK.sub(b"\r", text))
        text = _JSON_LOG_TAIL.sub(b"", _ESCAPED_CHARACTER.sub(_unescaped, text))
    text = _replaced(text, _ENTITIES)
    for ending, line_start in _LINE_STARTS.items():
        text = line_start.sub(ending, text)
    return text


def _replaced(text: bytes, replacements: dict[bytes, bytes]) -> bytes:
    for old, new in replacements.items():
        # Finding one byte is many times faster than finding several.
        if old[0] in text:
            text = text.replace(old, new)
    return text


def _unescaped(escape: re.Match[bytes]) -> bytes:
    code = int(escape[1], 16)
    return bytes([code]) if 32 <= code < 127 else b" "
