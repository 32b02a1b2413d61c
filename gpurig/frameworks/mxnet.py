"""Apache MXNet, which has a distribution for each CUDA and is linked against its libraries."""

from functools import cache, partial
from typing import Any

from gpurig.frameworks.base import Caches, DeviceScript, Framework, Package
from gpurig.frameworks.catalog import Build, Catalog, Release
from gpurig.frameworks.tables import (
    bounds_for,
    device_source,
    framework_table,
    published_builds,
    row_for,
)
from gpurig.versions import numbers

# From here on, the libraries of CUDA 11 keep their file names.
_FIRST_STABLE_CUDA = (11, 2)
_LOWEST_CUDNN = {"7": "7.6", "8": "8.0"}


@cache
def _releases() -> dict[str, Release]:
    table, releases = framework_table("mxnet"), dict[str, Release]()
    for distribution in table["published"]:
        for version, row in published_builds()[distribution].items():
            first = Release(version, row_for(table["pythons"], version), {}, True, row.get("day"))
            build = _build(version, distribution, row)
            releases.setdefault(version, first).builds[build.cuda] = build
    return {version: releases[version] for version in sorted(releases, key=numbers)}


def _build(version: str, distribution: str, row: dict[str, Any]) -> Build:
    cuda = f"{distribution.removeprefix('mxnet-cu')[:-1]}.{distribution[-1]}"
    return Build(
        version,
        cuda,
        tuple(row["sass"]),
        tuple(row["ptx"]),
        on_pypi=True,
        distribution=distribution,
        toolkits=(cuda, "11" if numbers(cuda) >= _FIRST_STABLE_CUDA else cuda),
        cudnn=_LOWEST_CUDNN.get(row["links"].get("cudnn", "")),
        needs_nccl="nccl" in row["links"],
    )


class Mxnet(Framework):
    title = "MXNet"
    package = Package(
        key="mxnet",
        distribution="mxnet",
        variants=r"mxnet-(cu[0-9]+(mkl)?|mkl)",
        label="MXNet",
        example="1.6.0",
        conda_names=("mxnet", "mxnet-gpu"),
    )
    caches = Caches((".mxnet",))
    catalog = Catalog(_releases, bundles_cuda=False)
    script = DeviceScript(
        partial(device_source, "mxnet"),
        checks=("mxnet_matmul", "mxnet_convolution", "mxnet_training"),
    )
    # It is linked against NVML, so it cannot be checked without a driver unless that has a stub.
    stubs = ("cuda-nvml-dev",)

    def constraints(self, release: str) -> list[str]:
        return bounds_for("mxnet", release)

    def driver_libraries(self, distribution: str, release: str) -> tuple[str, ...]:
        return ("libcuda", "libnvidia-ml") if "-cu" in distribution else ()
