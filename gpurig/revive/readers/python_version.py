"""Reads the Python version from pyenv's .python-version or Heroku's runtime.txt."""

import re
from pathlib import Path

from gpurig.revive.evidence import Evidence, Project
from gpurig.spec.text import normalized_lines

PACKAGE_LISTS = ()


def read(project: Project, earlier: Evidence) -> Evidence:
    python = stated_python(project.folder)
    return Evidence(keys={"python": python} if python else {})


def stated_python(folder: Path) -> tuple[str, str] | None:
    """Return a version such as "3.8", and the name of the file that states it."""
    for name in (".python-version", "runtime.txt"):
        if (folder / name).is_file():
            with (folder / name).open("rb") as file:
                if found := re.search(r"[23]\.[0-9]{1,2}", normalized_lines(file.read(100))[0]):
                    return found[0], name
    return None
