"""Gathers evidence from a project, with one reader for each kind of file.

To support a new kind, write a module that fits `gpurig.revive.evidence.Reader` and add it to
`READERS`.
"""

from pathlib import Path

from gpurig.findings import BadInput
from gpurig.revive.evidence import Evidence, Project, Reader
from gpurig.revive.readers import (
    conda_environment,
    git_dates,
    imports,
    python_package,
    python_version,
    requirements_file,
)
from gpurig.spec.requirements import is_environment

# In order of precedence: only the first package list that a project has is read.
READERS: list[Reader] = [
    conda_environment,
    requirements_file,
    python_package,
    python_version,
    imports,
    git_dates,
]


def gather_evidence(given: Path) -> tuple[Project, Evidence]:
    """Read the project at `given`, which is either its folder or its package list."""
    list_reader, package_list = find_package_list(given)
    project = Project(given if given.is_dir() else given.parent, package_list)
    evidence = Evidence()
    for reader in (list_reader, *(it for it in READERS if not it.PACKAGE_LISTS)):
        evidence = evidence.merged_with(reader.read(project, evidence))
    return project, evidence


def find_package_list(given: Path) -> tuple[Reader, Path]:
    """Return the project's package list with its reader. A file that is given may have any name."""
    patterns = [(reader, pattern) for reader in READERS for pattern in reader.PACKAGE_LISTS]
    if given.is_file():
        by_suffix: Reader = conda_environment if is_environment(given) else requirements_file
        return next((reader for reader, it in patterns if given.match(it)), by_suffix), given
    for reader, pattern in patterns:
        for path in sorted(given.glob(pattern)):
            if path.is_file():
                return reader, path
    what = "has no requirements.txt, environment.yml or setup.py"
    problem = f"{given} {what if given.is_dir() else 'does not exist'}."
    raise BadInput.of("bad-flag", problem, "Give --from the file that lists the packages.")
