"""Reads a project that is itself a Python package, with a setup.py or a pyproject.toml."""

from gpurig.revive.evidence import Evidence, Packages, Project
from gpurig.spec.requirements import read_requirements

PACKAGE_LISTS = ("setup.py", "pyproject.toml")


def read(project: Project, earlier: Evidence) -> Evidence:
    """Give the single requirement `-e .`.

    The package's dependencies become known only when `gpurig lock` builds it in the sandbox.
    """
    return Evidence(packages=Packages(read_requirements([project.package_list], project.folder)))
