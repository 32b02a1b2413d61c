"""Addresses of archives and git repositories, and keeping their credentials to ourselves."""

import os
import re

_VARIABLE = re.compile(r"\$\{([A-Z0-9_]+)\}")
_SCP_STYLE = re.compile(r"([\w.-]+@[\w.-]+):(?!//)/?(\S+)")
_GIT = re.compile(r"(?:https?|ssh|git|file)://[^\s-]\S*")


def is_address(text: str) -> bool:
    return "://" in text


def expanded(text: str) -> str:
    """As pip does it: only ${NAME}, and only where that is set."""
    return _VARIABLE.sub(lambda it: os.environ.get(it[1], it[0]), text)


def secrets_in(address: str) -> list[str]:
    """What `redact` would miss once the address has been expanded, or is quoted in part."""
    values = [os.environ.get(name, "") for name in _VARIABLE.findall(address)]
    values += re.findall(r"://[^/\s:@]*:([^/\s]*)@", address) + re.findall(r"\?([^\s#]+)", address)
    return [value for value in values if len(value) > 3]


def git_address(text: str) -> str | None:
    """In the form that starts with a scheme. None if it is not a repository's address."""
    text = text.removeprefix("git+")
    if scp := _SCP_STYLE.fullmatch(text):
        text = f"ssh://{scp[1]}/{scp[2]}"
    return text if _GIT.fullmatch(text) else None


def split_ref(address: str) -> tuple[str, str | None]:
    """The repository and what follows its @, which can hold slashes."""
    found = re.fullmatch(r"([^/]*//[^/]*/[^@]*)@(.+)", address)
    return (found[1], found[2]) if found else (address, None)


def is_ref(text: str) -> bool:
    return bool(re.fullmatch(r"\w[\w./+-]{0,200}", text)) and ".." not in text
