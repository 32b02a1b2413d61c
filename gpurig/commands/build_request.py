"""What `build-image` is asked for, and what it gives back. Cheap to import."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

from gpurig.findings import Finding

if TYPE_CHECKING:
    from gpurig.lock.changes import Change
    from gpurig.lock.model import Lock
    from gpurig.verify.report import Report


@dataclass(frozen=True)
class BuildOptions:
    tag: str | None = None
    locked: bool = False
    offline: bool = False
    output: Path | None = None
    sandbox: str | None = None
    verify: bool = True
    junit: Path | None = None
    lock: "Lock | None" = None  # A bundle's, which is built as it is.


class BuiltLayer(TypedDict):
    name: str
    digest: str
    size: int


@dataclass(frozen=True)
class Built:
    tag: str
    id: str
    layers: list[BuiltLayer]
    findings: list[Finding]  # The lock's warnings.
    in_engine: bool = True
    archive: Path | None = None
    changes: list["Change"] = field(default_factory=list)
    report: "Report | None" = None
