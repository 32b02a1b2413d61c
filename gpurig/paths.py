"""Turns what a user typed into a path."""

import os
from pathlib import Path


def user_path(typed: str | os.PathLike[str]) -> Path:
    """Expand a leading ~. That of an unknown user stays, as in a shell, and so names no file."""
    return Path(os.path.expanduser(typed))
