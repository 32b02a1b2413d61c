"""CUDA releases and driver branches."""

from dataclasses import dataclass
from functools import cache

from gpurig.compat.tables import load_table
from gpurig.toolkits import TOOLKITS
from gpurig.versions import numbers, series


@dataclass(frozen=True)
class CudaRelease:
    version: str
    lowest_driver: str
    # The first driver that can also JIT this release's PTX, if that is known.
    full_driver: str | None
    last_gcc: str
    lowest_sm: int
    highest_sm: int


@cache
def cuda_release(version: str) -> CudaRelease | None:
    data = load_table("toolkits")
    if series(version) not in data["release"]:
        return None
    row = data["release"][series(version)] | data["update"].get(version, {})
    compatible = data["minor_version_compatibility"].get(version.partition(".")[0])
    lowest = min(filter(None, (row.get("driver"), compatible)), key=numbers)
    return CudaRelease(series(version), lowest, row.get("driver"), row["gcc"], *row["sm"])


def cuda_releases() -> list[str]:
    """Oldest first."""
    return list(load_table("toolkits")["release"])


@cache
def installable(source: str) -> list[str]:
    """The releases that this value of a spec's `toolkit` can install."""
    first, last = map(numbers, TOOLKITS[source].CUDA)
    return [release for release in cuda_releases() if first <= numbers(release) <= last]


def driver_branches() -> list[int]:
    return list(load_table("toolkits")["branches"])


def driver_branch(driver: str) -> int:
    """470 for 470.256.02, and for Windows' 474.30."""
    major = numbers(driver)[0]
    return max((branch for branch in driver_branches() if branch <= major), default=major)
