"""Turns the bytes of a file that a user wrote into text, and makes any text safe to print."""

import math
import re

# Latin-1 decodes any bytes, so there is always a match. UTF-16 and UTF-32 need a byte-order mark:
# without one, short UTF-8 and Windows files are often taken for them.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]


def encoding_of(raw: bytes) -> str:
    """Return the name of the codec that reads these bytes."""
    from charset_normalizer import from_bytes  # Slow to import, and `check` may read no file.

    # The library rates how much a sample looks like prose, which paths, escape codes and
    # zero-width characters do not. With a one-byte sample, what counts is whether all decodes.
    matches = from_bytes(
        raw,
        steps=1,
        chunk_size=1,
        threshold=math.inf,
        cp_isolation=_ENCODINGS,
        preemptive_behaviour=False,
    )
    return matches[0].encoding


def decode(raw: bytes) -> str:
    """Return a file's text, with every line ending as a newline.

    A byte-order mark, NUL padding and DOS's end-of-file mark are not text, and are left out.
    """
    text = raw.decode(encoding_of(raw)).replace("\0", "").removeprefix("\ufeff")
    return re.sub(r"\r{1,2}\n|\r", "\n", text).rstrip("\x1a")


def printable(text: str) -> str:
    """Replace each control character, which a terminal would obey and YAML refuses."""
    return "".join(it if it.isprintable() else "?" for it in text)
