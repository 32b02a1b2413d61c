"""The error messages and version facts that doctor knows, and the search for them in a log."""

import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from gpurig.compat.cards import canonical_card
from gpurig.doctor.logs.text import Piece

# What an ellipsis in a phrase of messages.toml stands for.
_GAP = ".{0,160}?"
# How many matches of one phrase are tried in search of the name of a known card.
_MOST_NAMES_TRIED = 50


@cache
def load_table(name: str) -> dict[str, Any]:
    """Return the contents of one of the TOML files in doctor/data."""
    with (Path(__file__).parents[1] / "data" / f"{name}.toml").open("rb") as file:
        return tomllib.load(file)


@dataclass(frozen=True)
class Phrase:
    """A regular expression that starts with plain text.

    A search looks for the plain text first, which is far quicker than running the expression.
    """

    pattern: str

    @cached_property
    def opening(self) -> bytes:
        """The plain text with which every match starts."""
        plain = re.match(r"(?:(?:[\w:,!#=<>/@ -]|\\[.+])(?![?{]))*", self.pattern)
        return plain[0].replace("\\", "").encode() if plain else b""

    @cached_property
    def regex(self) -> re.Pattern[bytes]:
        return re.compile(self.pattern.encode())

    def matches(self, text: bytes) -> Iterable[re.Match[bytes]]:
        start = text.find(self.opening)
        return self.regex.finditer(text, start) if start >= 0 else ()


def _squeezed_phrase(written: str) -> Phrase:
    """Convert a phrase of messages.toml, to match a log stripped of spaces and underscores."""
    return Phrase(re.sub("[ _]", "", written).replace(".", r"\.").replace("…", _GAP))


@dataclass(frozen=True, eq=False)
class Message:
    """One known message. The head of messages.toml explains the kinds."""

    kind: Literal["fatal", "soft", "hint", "guess", "clue", "note"]
    causes: tuple[str, ...]  # The codes of the possible causes, the likeliest first.
    phrases: tuple[Phrase, ...]
    # If one of these phrases is anywhere in the log, the message counts only as a hint.
    unless: tuple[Phrase, ...]


@cache
def messages() -> list[Message]:
    return [
        Message(
            row.get("kind", "fatal"),
            tuple(row["causes"].split()),
            tuple(map(_squeezed_phrase, row["says"])),
            tuple(map(_squeezed_phrase, row.get("unless", ()))),
        )
        for row in load_table("messages")["message"]
    ]


@cache
def fact_phrases() -> dict[str, list[Phrase]]:
    """Return the phrases that can reveal each fact, the most trusted first."""
    return {fact: list(map(Phrase, patterns)) for fact, patterns in load_table("facts").items()}


@dataclass
class LogMatches:
    """The known messages and facts that have been found in a log so far.

    Each is kept only once, so memory use does not grow with the log.
    """

    # The line number and the text of each message's first occurrence.
    quotes: dict[Message, tuple[int, str]] = field(default_factory=dict)
    # The messages for which one of the `unless` phrases was found.
    excused: set[Message] = field(default_factory=set)
    is_empty: bool = True
    # For each fact, the rank of the most trusted phrase that matched, and the value that it gave.
    _facts: dict[str, tuple[int, str]] = field(default_factory=dict)

    @property
    def facts(self) -> dict[str, str]:
        return {name: self._facts[name][1] for name in fact_phrases() if name in self._facts}

    def read(self, piece: Piece) -> None:
        """Search the next piece of the log, and record what it adds."""
        self.is_empty &= not piece.squeezed
        known = len(self.quotes)
        for message in messages():
            if message not in self.quotes and (found := _first_match(message.phrases, piece)):
                self.quotes[message] = piece.quote(*found.span())
            if message not in self.excused and _first_match(message.unless, piece):
                self.excused.add(message)
        self._read_facts(piece.words)
        if len(self.quotes) > known:
            # A message can hold a version, and may have been wrapped in the middle of it.
            self._read_facts(piece.words_unwrapped)

    def _read_facts(self, words: bytes) -> None:
        """Record the facts that are new, or that a more trusted phrase than before gives."""
        for name, phrases in fact_phrases().items():
            better = phrases[: self._facts[name][0]] if name in self._facts else phrases
            for rank, phrase in enumerate(better):
                if value := _fact_value(name, phrase, words):
                    self._facts[name] = rank, value
                    break


def _first_match(phrases: Iterable[Phrase], piece: Piece) -> re.Match[bytes] | None:
    return next((found for it in phrases for found in it.matches(piece.squeezed)), None)


def _fact_value(name: str, phrase: Phrase, words: bytes) -> str | None:
    """Return the first value that a phrase gives for a fact. A GPU must be a known card."""
    for found in islice(phrase.matches(words), _MOST_NAMES_TRIED):
        value = b".".join(found.groups() or [found[0]]).decode()
        if known := canonical_card(value) if name == "gpu" else value:
            return known
    return None
