"""Parses the addresses of archives and git repositories."""

import os
import re

_VARIABLE = re.compile(r"\$\{([A-Z0-9_]+)\}")
_SCP_STYLE = re.compile(r"([\w.-]+@[\w.-]+):(?!//)/?(\S+)")
_GIT = re.compile(r"(?:https?|ssh|git|file)://[^\s-]\S*")


def is_address(text: str) -> bool:
    return "://" in text


def expanded(text: str) -> str:
    """Replace each ${NAME} whose environment variable is set, as pip does."""
    return _VARIABLE.sub(lambda it: os.environ.get(it[1], it[0]), text)


def secrets_in(address: str) -> list[str]:
    """Return the secrets of an address: its password, its query and the values of its variables.

    `redact` cannot recognise these where a tool quotes only a part of the address.
    """
    values = [os.environ.get(name, "") for name in _VARIABLE.findall(address)]
    values += re.findall(r"://[^/\s:@]*:([^/\s]*)@", address) + re.findall(r"\?([^\s#]+)", address)
    return [value for value in values if len(value) > 3]


def git_address(text: str) -> str | None:
    """Return a repository's address in the form that has a scheme, or None if it is not one."""
    text = text.removeprefix("git+")
    if scp := _SCP_STYLE.fullmatch(text):
        text = f"ssh://{scp[1]}/{scp[2]}"
    return text if _GIT.fullmatch(text) else None


def split_ref(address: str) -> tuple[str, str | None]:
    """Split REPOSITORY@REF into its two parts. The ref is optional, and can hold slashes."""
    found = re.fullmatch(r"([^/]*//[^/]*/[^@]*)@(.+)", address)
    return (found[1], found[2]) if found else (address, None)


def is_ref(text: str) -> bool:
    """Return whether the text can name a commit, tag or branch, and cannot be taken for a flag."""
    return bool(re.fullmatch(r"\w[\w./+-]{0,200}", text)) and ".." not in text
