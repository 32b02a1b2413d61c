"""TensorFlow, whose wheels load CUDA's libraries and cuDNN from the toolkit."""

from functools import cache, partial

from gpurig.frameworks.base import Binaries, Caches, DeviceScript, Framework, Package
from gpurig.frameworks.catalog import Build, Catalog, Release, nvcc_wheel
from gpurig.frameworks.tables import (
    bounds_for,
    device_source,
    framework_table,
    published_builds,
    row_for,
)
from gpurig.versions import numbers

# From here on, XLA looks for ptxas and libdevice in NVIDIA's wheel beside TensorFlow.
_FIRST_WITH_NVCC_WHEEL = (2, 14)


@cache
def _releases() -> dict[str, Release]:
    table, releases = framework_table("tensorflow"), {}
    for distribution in table["published"]:
        for version, row in published_builds()[distribution].items():
            cuda, ranges = row["cuda"], table["toolkits"]
            build = Build(
                version,
                cuda,
                tuple(row["sass"]),
                tuple(row["ptx"]),
                on_pypi=True,
                distribution=distribution,
                toolkits=tuple(ranges.get(cuda) or ranges.get(cuda.split(".")[0], (cuda, cuda))),
                cudnn=row.get("cudnn") or row_for(table["cudnn"], version),
            )
            releases[version] = Release(version, row["python"], {cuda: build}, True, row.get("day"))
    return releases


class Tensorflow(Framework):
    title = "TensorFlow"
    package = Package(
        key="tensorflow",
        distribution="tensorflow",
        variants="tensorflow-gpu",
        label="TensorFlow",
        example="1.15",
        aliases=("tensorflow-gpu", "tensorflow_gpu", "tf"),
        conda_names=("tensorflow", "tensorflow-gpu"),
    )
    caches = Caches((".keras",))
    catalog = Catalog(_releases, bundles_cuda=False, majors_differ=True)
    script = DeviceScript(
        partial(device_source, "tensorflow"),
        checks=("tensorflow_matmul", "tensorflow_convolution", "tensorflow_training"),
        seconds=240,
    )
    binaries = Binaries(optional=r"/tensorflow(?:_core)?/(?:contrib|compiler/tf2tensorrt|lite)/")

    def wheels(self, release: str, build: Build | None) -> list[str]:
        # Before 2.1, the plain distribution is the build without CUDA.
        name = "tensorflow-gpu" if numbers(release) < (2, 1) else "tensorflow"
        wheels = [f"{name}=={release}.*"]
        if build and numbers(release) >= _FIRST_WITH_NVCC_WHEEL:
            wheels.append(nvcc_wheel(build.cuda))
        return wheels

    def constraints(self, release: str) -> list[str]:
        return bounds_for("tensorflow", release)

    def driver_libraries(self, distribution: str, release: str) -> tuple[str, ...]:
        is_linked = distribution.endswith("-gpu") and numbers(release) < (1, 14)
        return ("libcuda",) if is_linked else ()
