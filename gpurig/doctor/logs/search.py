"""Finds many phrases in a text in one pass, so that time does not grow with their number."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat

from ahocorasick_rs import BytesAhoCorasick, Implementation

# From this many places on, one scan by the expression is quicker than a try at each.
_MOST_TRIES = 200
_PLAIN = r"(?:[\w:,!#=<>/@ -]|\\[.+])"
# Shorter words are in most logs, so looking for them would rule nothing out.
_WORD = _PLAIN + "{6,}"
_CLOSING = re.compile(rf"[?)}}](?:({_WORD})|\((?:\?:)?({_WORD}(?:\|{_WORD})+)\))$")


@dataclass(frozen=True)
class Phrase:
    """A regular expression that starts with plain text."""

    pattern: str

    @cached_property
    def opening(self) -> bytes:
        """The plain text with which every match starts."""
        plain = re.match(rf"(?:{_PLAIN}(?![?{{]))*", self.pattern)
        return plain[0].replace("\\", "").encode() if plain else b""

    @cached_property
    def closings(self) -> list[bytes]:
        """Plain texts, with one of which every match ends. Empty if the end is not so simple."""
        found = _CLOSING.search(self.pattern)
        return (found[1] or found[2]).replace("\\", "").encode().split(b"|") if found else []

    @cached_property
    def regex(self) -> re.Pattern[bytes]:
        return re.compile(self.pattern.encode())

    def matches(self, text: bytes, starts: Sequence[int] = (0,)) -> Iterable[re.Match[bytes]]:
        """Return the matches. `starts` are all the places of the opening, if they are known."""
        if starts == (0,) or len(starts) > _MOST_TRIES:
            return self.regex.finditer(text, starts[0])
        return filter(None, map(self.regex.match, repeat(text), starts))


class PhraseSearch:
    """Finds the openings and closings of all of its phrases at once.

    An expression is tried only at its own opening, and only if the text has its closing too.
    """

    def __init__(self, phrases: Iterable[Phrase]) -> None:
        numbers: dict[bytes, int] = defaultdict(lambda: len(numbers))
        self._phrases = [
            (it, numbers[it.opening], [numbers[closing] for closing in it.closings])
            for it in dict.fromkeys(phrases)
        ]
        self._count = len(numbers)
        # The other kinds of automaton take several megabytes, and are hardly faster.
        self._automaton = BytesAhoCorasick(numbers, implementation=Implementation.ContiguousNFA)

    def candidates(self, text: bytes) -> Iterator[tuple[Phrase, list[int]]]:
        """Yield each phrase that may be in the text, with the places of its opening."""
        places: list[list[int]] = [[] for _ in range(self._count)]
        for number, start, _ in self._automaton.find_matches_as_indexes(text, overlapping=True):
            places[number].append(start)
        for phrase, opening, closings in self._phrases:
            if places[opening] and (not closings or any(places[it] for it in closings)):
                yield phrase, places[opening]
