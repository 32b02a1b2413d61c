"""Lets commands take plain words, which Invoke would read as further tasks, and explains slips."""

import re
from collections.abc import Mapping, Sequence
from difflib import get_close_matches

from invoke.parser import ParserContext

from gpurig.cli.guide import USAGES


def with_separator(argv: Sequence[str], commands: Mapping[str, ParserContext]) -> list[str]:
    """Move a command's words behind `--`. A command to run takes all after its first word."""
    at = next((at for at, it in enumerate(argv) if at and not it.startswith("-")), 0)
    takes = USAGES[argv[at]].words if argv[at] in USAGES else ""
    if not takes or takes.startswith("[--"):
        return list(argv)
    known, flags, words = commands[argv[at]].flags, list(argv[: at + 1]), []
    for word in (rest := iter(argv[at + 1 :])):
        if word == "--" or not word.startswith("-"):
            words += [word] * (word != "--")
            words += rest if word == "--" or "COMMAND" in takes else ()
        elif word in known and known[word].takes_value:
            flags += [word if (value := next(rest, None)) is None else f"{word}={value}"]
        else:
            flags.append(word)
    return [*flags, "--", *words]


def suggestion(problem: str, argv: Sequence[str], commands: Mapping[str, ParserContext]) -> str:
    """Return the remedy for an error of Invoke's parser."""
    command = next((it for it in argv[1:] if it in commands), None)
    typed = "".join(re.findall(r"No idea what '([^'=]*)", problem))
    is_flag = command and typed.startswith("-")
    choices = commands[command].flag_names() if command and is_flag else list(commands)
    if guess := get_close_matches(typed, choices, n=1) if is_flag or not command else []:
        return f"Did you mean {guess[0]}?"
    return f"See `gpurig {command} --help`." if command else "See `gpurig --help`."
