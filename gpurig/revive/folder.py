"""What a project's folder tells: its lists of packages, their date, and what its code imports."""

import os
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

from gpurig.findings import BadInput
from gpurig.lock.sources.git import run_git
from gpurig.spec.text import typed_lines

# The first that a folder has counts.
_LISTS = (
    *("environment.y*ml", "env.y*ml", "conda*.y*ml", "environment*.y*ml"),
    *("requirements.txt", "requirements/base.txt", "requirements*.txt", "requirements/*.txt"),
    *("setup.py", "pyproject.toml"),
)
_MOST_MODULES = 5000
_MODULE_BYTES = 500_000
# A notebook holds each line between quotes.
_IMPORT = re.compile(
    r'(?m)^[ \t"]*(?:import[ \t]+([\w., ]+)|from[ \t]+([\w.]+)[ \t]+import[ \t]+(\([^()]*|[\w, ]*))'
)


def package_lists(given: Path) -> list[Path]:
    if given.is_file():
        return [given]
    found = next((path for it in _LISTS for path in sorted(given.glob(it)) if path.is_file()), None)
    if found is None:
        what = "has no requirements.txt, environment.yml or setup.py"
        problem = f"{given} {what if given.is_dir() else 'does not exist'}."
        raise BadInput.of("bad-flag", problem, "Give --from the file that lists the packages.")
    return [found]


def last_commit(files: Sequence[Path]) -> str | None:
    """The day on which one of them last changed. A shallow clone knows only its own last day."""
    said = [run_git(it.parent, "log", "-1", "--format=%ct", "--", it.name) for it in files]
    moments = [int(it.stdout) for it in said if it.stdout.strip().isdigit()]
    return datetime.fromtimestamp(max(moments), UTC).date().isoformat() if moments else None


def stated_python(folder: Path) -> tuple[str, str] | None:
    for name in (".python-version", "runtime.txt"):
        if (folder / name).is_file():
            with (folder / name).open("rb") as file:
                if found := re.search(r"[23]\.[0-9]{1,2}", typed_lines(file.read(100))[0]):
                    return found[0], name
    return None


def imported_modules(folder: Path) -> dict[str, tuple[Path, int]]:
    """Each with a place that imports it. `from a import b` gives both a and a.b."""
    found: dict[str, tuple[Path, int]] = {}
    for path in islice(_code(folder), _MOST_MODULES):
        with path.open("rb") as file:
            text = "\n".join(typed_lines(file.read(_MODULE_BYTES)))
        for match in _IMPORT.finditer(text):
            names = [part.split()[0] for part in (match[1] or "").split(",") if part.strip()]
            if match[2]:
                names += [match[2], *(f"{match[2]}.{it}" for it in re.findall(r"\w+", match[3]))]
            for name in (it for it in names if it not in found):
                found[name] = path, text.count("\n", 0, match.start()) + 1
    return found


def _code(top: Path) -> Iterator[Path]:
    for folder, folders, names in os.walk(top):
        is_environment = "pyvenv.cfg" in names or "conda-meta" in folders
        folders[:] = [] if is_environment else sorted(it for it in folders if it[0] != ".")
        paths = (Path(folder, it) for it in sorted(names) if it.endswith((".py", ".ipynb")))
        yield from filter(os.path.isfile, paths)
