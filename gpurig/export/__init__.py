"""Writes a project's pins in the formats of other tools. Each format is one function."""

from collections.abc import Callable

from gpurig.export.containers import compose, devcontainer
from gpurig.export.document import Document
from gpurig.export.packages import conda, requirements
from gpurig.lock.model import Lock
from gpurig.spec.project import Project

FORMATS: dict[str, Callable[[Project, Lock], Document]] = {
    it.__name__: it for it in (devcontainer, compose, conda, requirements)
}
