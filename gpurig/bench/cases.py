"""The data of a benchmark: a case to time, its result, and a run of many cases."""

import json
import statistics
from dataclasses import dataclass, field
from typing import Any, Literal

from gpurig.probe.judge import spread

Status = Literal["ok", "failed", "out-of-memory", "skipped"]
CPU = "cpu"
MILLISECONDS = "ms"


@dataclass(frozen=True)
class Case:
    """A workload on one device, with one value for each of its parameters."""

    workload: str
    device: str  # cpu, or gpu:N
    network: str | None = None
    batch_size: int | None = None
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def variant(self) -> str:
        """The parameters as text, such as "resnet18, batch 16", or empty if there are none."""
        options = (
            f"{name}={json.dumps(it, ensure_ascii=False)}"
            for name, it in sorted(self.options.items())
        )
        batch = [f"batch {self.batch_size}"] if self.batch_size else []
        return ", ".join([*filter(None, [self.network]), *batch, *options])

    @property
    def label(self) -> str:
        """The case's unique name, by which two runs are compared."""
        return f"{self.workload} on {self.device}" + (f": {self.variant}" if self.variant else "")


@dataclass(frozen=True)
class CaseResult:
    case: Case
    status: Status
    unit: str = MILLISECONDS
    samples: list[float] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)
    error: str | None = None

    @property
    def median(self) -> float | None:
        return statistics.median(self.samples) if self.samples else None

    @property
    def spread(self) -> float | None:
        return spread(self.samples) if self.samples else None

    def as_row(self) -> dict[str, Any]:
        """Return the row that the database, the JSON and the CSV hold for this result."""
        summary = {"status": self.status, "median": self.median, "unit": self.unit}
        rest = {"samples": self.samples, "details": self.details, "error": self.error}
        return vars(self.case) | summary | {"spread": self.spread} | rest


@dataclass(frozen=True)
class Run:
    started: str
    target: str
    lock_sha256: str | None
    hardware: dict[str, Any]
    outcomes: list[CaseResult]

    @property
    def machine(self) -> str:
        gpus = sorted({gpu.get("name", "?") for gpu in self.hardware.get("gpus", ())})
        return ", ".join(
            [*gpus, f"{self.hardware.get('cpu')} ({self.hardware.get('cores')} cores)"]
        )

    @property
    def is_cpu_only(self) -> bool:
        return all(result.case.device == CPU for result in self.outcomes)
