"""Keeps the credentials in addresses out of messages, locks and images."""

import re

# An SSH account is left in place: it is no secret, and the address fails without it.
_LOGIN_EXCEPT_SSH = re.compile(r"(?<=://)(?<!ssh://)[^/\s]*@")
_LOGIN = re.compile(r"(?<=://)[^/\s]*@")
_QUERY = re.compile(r"(://[^\s?#]*)\?([^\s#]*)")
_CONDA_TOKEN = re.compile(r"(?<=/t/)[\w-]{16,}")
_PUNCTUATION = ".,:;)'\"`"


def redact(text: str) -> str:
    """Return a message whose addresses have no user, password, query or conda token.

    Punctuation that follows an address belongs to the sentence, so it stays.
    """
    text = _QUERY.sub(
        lambda match: match[1] + match[2][len(match[2].rstrip(_PUNCTUATION)) :],
        _LOGIN.sub("", text),
    )
    return _CONDA_TOKEN.sub("TOKEN", text)


def without_credentials(text: str) -> str:
    """Return the text with its addresses as a lock or an image records them.

    The user, password and query go. An SSH login and the path stay, because the address has to
    work again. Saved locks and image IDs depend on this exact result: for messages, use `redact`.
    """
    return _QUERY.sub(r"\1", _LOGIN_EXCEPT_SSH.sub("", text))


def has_credentials(address: str) -> bool:
    """Return whether the address has a user or password, other than an SSH login."""
    return bool(_LOGIN_EXCEPT_SSH.search(address))
