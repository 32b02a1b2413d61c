"""Notices a file that seems to hold a credential, before it goes into an image."""

import re

from gpurig.image.entries import Entry

# A larger file is taken for data.
_MOST_BYTES = 1_000_000
# Each pattern starts with plain text, for which the search is many times faster.
_SIGNS = {
    "a private key": re.compile(rb"PRIVATE KEY(?: BLOCK)?-----(?:\s|\\[rn])+[\w+/:-]{8}"),
    "an AWS key": re.compile(rb"AKIA[0-9A-Z]{16}(?<!EXAMPLE)\b"),
    "a GitHub token": re.compile(rb"gh[pousr]_[A-Za-z0-9]{36}\b"),
    "a Hugging Face token": re.compile(rb"hf_[A-Za-z]{34}\b"),
    "a password in an address": re.compile(
        rb"://[\w.%+-]{1,100}:(?!pass(?:word)?@)[\w.%+!~-]{4,200}@", re.I
    ),
}


def credential_in(entry: Entry) -> str | None:
    """Return the kind of credential that a file seems to hold, if any."""
    if not 0 < entry.size <= _MOST_BYTES:
        return None
    with entry.open() as file:
        content = file.read()
    return next((kind for kind, sign in _SIGNS.items() if sign.search(content)), None)
