"""PyTorch, with torchvision as its companion."""

import struct
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from gpurig.frameworks.base import Binaries, Caches, DeviceScript, Framework, Package, Patch
from gpurig.frameworks.catalog import (
    Build,
    BuildIndex,
    Catalog,
    CompanionRelease,
    Fault,
    Faults,
    Release,
)
from gpurig.frameworks.extensions import Extensions
from gpurig.frameworks.tables import device_source, framework_table, published_wheels, row_for
from gpurig.versions import BuildVersion, newest_of, numbers, series

_FIRST_SM_AFTER_KEPLER = 50
_FLAGS_OFFSET = 4  # Of p_flags, in a 64-bit ELF program header.


@cache
def torch_releases() -> dict[str, Release]:
    table, wheels = framework_table("torch"), published_wheels()["torch"]
    return {
        version: Release(
            version,
            wheels[version]["python"] if version in wheels else table["not_on_pypi"][version],
            _builds(version),
            complete=(1,) <= numbers(version) < numbers(table["incomplete_from"]),
            day=table["released"].get(version),
            from_conda=_conda_release(version),
        )
        for version in sorted([*wheels, *table["not_on_pypi"]], key=numbers)
    }


def _conda_release(version: str) -> Release | None:
    conda = framework_table("torch")["conda"]
    if version not in conda["pythons"]:
        return None
    builds = {
        cuda: replace(Build.parse(version, cuda, conda["code"]), toolkits=(cuda, last))
        for cuda, last in conda["toolkits"].items()
    }
    return Release(version, conda["pythons"][version], builds, complete=False)


def _builds(version: str) -> dict[str, Build]:
    """A release's builds on PyTorch's own index, and the one on PyPI."""
    table = framework_table("torch")
    row = row_for(table["builds"], version)
    builds = {cuda: Build.parse(version, cuda, code) for cuda, code in row.items()}
    for cuda in table["only_on_conda"].get(series(version), ()):
        builds[cuda] = replace(builds[cuda], has_wheel=False)
    if wheel := published_wheels()["torch"].get(version):
        # The wheel of torch 1.0 does not record its GPU code, so the table's is used.
        code = wheel if wheel["sass"] else vars(builds[wheel["cuda"]])
        sass, ptx = tuple(code["sass"]), tuple(code["ptx"])
        builds[wheel["cuda"]] = Build(version, wheel["cuda"], sass, ptx, on_pypi=True)
    if numbers(version) > newest_of(table["kepler_until"]):
        builds = {
            cuda: replace(build, lowest_proven_sm=_FIRST_SM_AFTER_KEPLER)
            for cuda, build in builds.items()
        }
    return {cuda: builds[cuda] for cuda in sorted(builds, key=numbers)}


@cache
def torchvision_releases() -> dict[str, CompanionRelease]:
    wheels, corrections = published_wheels()["torchvision"], framework_table("torch")["torchvision"]
    rows = {
        version: wheels.get(version, {"yanked": True}) | corrections.get(version, {})
        for version in sorted({*wheels, *corrections}, key=numbers)
    }
    return {
        version: CompanionRelease(
            version, row["torch"].partition("+")[0], row["python"], on_pypi=not row["yanked"]
        )
        for version, row in rows.items()
    }


def _clear_executable_stack(path: Path) -> None:
    """Old torch asks for an executable stack that it never uses, and glibc 2.41 refuses it."""
    # Imported here, since every command loads this module and only a build needs the library.
    from elftools.elf.constants import P_FLAGS
    from elftools.elf.elffile import ELFFile

    with path.open("r+b") as library:
        elf = ELFFile(library)
        for number, segment in enumerate(list(elf.iter_segments())):
            if segment["p_type"] == "PT_GNU_STACK":
                library.seek(elf["e_phoff"] + number * elf["e_phentsize"] + _FLAGS_OFFSET)
                library.write(struct.pack("<I", segment["p_flags"] & ~P_FLAGS.PF_X))


class Torch(Framework):
    title = "PyTorch"
    package = Package(
        key="torch",
        distribution="torch",
        label="torch",
        example="1.12.1",
        tagged_example="1.12.1+cu102",
        flag_help="As in 1.12.1, or 1.12.1+cu113 or 1.9.1+conda for one build of it.",
        aliases=("pytorch",),
        conda_names=("pytorch", "pytorch-gpu"),
        only_by_key=True,
    )
    # Before 1.1 the hub used ~/.torch, and old releases compile in /tmp unless told otherwise.
    caches = Caches((".torch",), {"TORCH_EXTENSIONS_DIR": ".torch_extensions"})
    companion = Package(
        key="torchvision",
        distribution="torchvision",
        label="torchvision",
        example="0.13.1",
        conda_names=("torchvision",),
        only_by_key=True,
    )
    catalog = Catalog(
        torch_releases,
        torchvision_releases,
        BuildIndex(
            "https://download.pytorch.org/whl",
            "GPURIG_TORCH_MIRROR",
            ("torch", "torchvision", "torchaudio"),
            # torch 1.8.2, and the torchvision that goes with it.
            dict.fromkeys(("1.8.2", "0.9.2"), "lts/1.8"),
            ("UV_TORCH_BACKEND",),
        ),
        Faults(
            cpu_only=Fault("torch-cpu-only", "Torch not compiled with CUDA enabled"),
            companion_release=Fault(
                "torchvision-mismatch", "operator torchvision::nms does not exist"
            ),
            companion_cuda=Fault(
                "torchvision-mismatch",
                "PyTorch and torchvision were compiled with different CUDA versions",
            ),
            toolkit=Fault(
                "toolkit-torch-mismatch",
                "The detected CUDA version ({toolkit}) mismatches the version that was used to "
                "compile PyTorch ({build})",
            ),
            replaced=Fault("torch-replaced"),
        ),
        limits_target_from="1.13.1",
    )
    script = DeviceScript(
        partial(device_source, "torch"),
        checks=("matmul", "convolution", "training", "torchscript", "checkpoint"),
        seconds=240,
        architectures="import torch; print(getattr(torch._C, '_cuda_getArchFlags', str)() or '')",
    )
    binaries = Binaries(
        optional=r"/libtorch_nvshmem[^/]*$|/torch/(?:bin|test)/",
        role=("pytorch", r"torch.*|triton|nvidia-.*"),
    )
    patches = (
        Patch("torch-executable-stack", "torch/lib/libtorch_cpu.so", _clear_executable_stack),
    )
    extensions = Extensions("torch")

    def wheels(self, release: str, build: Build | None) -> list[str]:
        return [f"torch=={release}" if release.count(".") == 2 else f"torch=={release}.*"]

    def conda_requirements(self, version: str, cuda: str, companion: str | None) -> list[str]:
        if not (asked := BuildVersion.of(version)).from_conda:
            return []
        # conda-forge has torchvision for only some of the patch releases that pair with a torch.
        vision = [f"torchvision {series(companion)}.* *cuda*"] if companion else []
        return [
            f"pytorch {asked.release}.* cuda*",
            *vision,
            *self.requirements(asked.release, False),
        ]

    def extension_variables(self, architectures: Sequence[int], ptx: bool) -> dict[str, str]:
        listed = ";".join(f"{sm // 10}.{sm % 10}" for sm in architectures) + "+PTX" * ptx
        return {"FORCE_CUDA": "1", "TORCH_CUDA_ARCH_LIST": listed}

    def needs_numpy_1(self, release: str) -> bool:
        return numbers(release) < numbers(framework_table("torch")["numpy_2_from"])

    def requirements(self, release: str, with_companion: bool) -> list[str]:
        requirements = []
        if self.needs_numpy_1(release):
            # Such a torch was built for NumPy 1's binary interface, and its cpp_extension imports
            # a part of pkg_resources that setuptools 70 dropped.
            requirements += ["numpy<2", "setuptools<70"]
        if numbers(release) < (1, 4) and with_companion:
            requirements.append("pillow<7")  # Its torchvision imports PILLOW_VERSION.
        return requirements
