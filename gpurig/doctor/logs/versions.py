"""What the versions in a log prove, suggest, and add to a cause's wording."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from gpurig.compat.cards import capability
from gpurig.compat.cuda import cuda_release
from gpurig.compat.parsing import read_version
from gpurig.compat.stack import Stack
from gpurig.doctor.causes import Cause, causes
from gpurig.doctor.commands import gcc_command, misfits, newest_install
from gpurig.doctor.drivers import driver_command
from gpurig.findings import Finding
from gpurig.frameworks import CATALOGS, FRAMEWORKS
from gpurig.versions import tagged

# No toolkit or framework has dropped a later card, and all since 2017 know the earlier ones.
_FIRST_MODERN_SM = 75


@dataclass(frozen=True)
class Versions:
    facts: Mapping[str, str]

    def _version(self, part: str, fact: str | None = None) -> str | None:
        return read_version(part, self.facts.get(fact or part, ""))

    @cached_property
    def _driver(self) -> str | None:
        """A driver's version, or its branch if the log gives only its CUDA."""
        known = cuda_release(self._driver_cuda or "")
        branch = known.full_driver.partition(".")[0] if known and known.full_driver else None
        return self._version("driver") or branch

    @cached_property
    def _driver_cuda(self) -> str | None:
        api = int(self.facts.get("driver_api", 0))
        return f"{api // 1000}.{api % 1000 // 10}" if api else None

    @cached_property
    def running(self) -> Stack:
        """The stack that the logged program ran on."""
        versions: dict[str, str | None] = {}
        cudas = []
        for framework in CATALOGS:
            key = framework.name
            versions |= {it.key: self._version(it.key) for it in framework.packages}
            cudas.append(self._version("cuda", f"{key}_cuda"))
            if (version := versions[key]) and cudas[-1] and "+" not in version:
                versions[key] = tagged(version, cudas[-1])
        cuda = next(filter(None, cudas), None) or self._version("cuda", "needed_cuda")
        return Stack(
            gpus=(self.facts["gpu"],) if "gpu" in self.facts else (),
            driver=self._driver,
            # A framework's version says which CUDA it runs on.
            cuda=None if any(versions[it.name] for it in CATALOGS) else cuda,
            python=self._version("python"),
            numpy=self._version("numpy"),
        ).with_versions(versions)

    @cached_property
    def misfits(self) -> dict[str, Finding]:
        """By code."""
        asked = self.facts.get("architecture")
        compiling = Stack(
            gpus=(f"sm_{asked}",) if asked else (),
            cuda=self._version("cuda", "nvcc"),
            gcc=self._version("gcc"),
        )
        return {it.code: it for stack in (compiling, self.running) for it in misfits(stack)}

    @cached_property
    def _sm(self) -> int | None:
        if "architecture" in self.facts:
            return int(self.facts["architecture"])
        return capability(self.facts["gpu"]) if "gpu" in self.facts else None

    @property
    def proven(self) -> set[str]:
        """Among the causes that a message raises."""
        proven = set(self.misfits)
        if self._sm and "lowest_sm" in self.facts:
            too_old = self._sm < int(self.facts["lowest_sm"].replace(".", ""))
            proven -= {"gpu-too-old", "gpu-too-new"}
            proven.add("gpu-too-old" if too_old else "gpu-too-new")
        return proven

    @property
    def favoured(self) -> set[str]:
        favoured = set()
        if self._sm:
            favoured.add("gpu-too-new" if self._sm >= _FIRST_MODERN_SM else "gpu-too-old")
        for chosen in self.running.selections:
            if chosen.version and chosen.version.cpu_only:
                favoured.add(chosen.catalog.faults.cpu_only.code)
        return favoured

    @property
    def doubted(self) -> set[str]:
        """Causes that the versions speak against."""
        stack, doubted = self.running, set()
        if stack.driver and (stack.cuda or any("+cu" in str(it.text) for it in stack.selections)):
            doubted.add("driver-too-old")
        if stack.driver and stack.gpus:
            doubted.add("driver-too-new")
        if any(it.build for it in stack.selections):
            doubted.add("no-such-build")
        if stack.python and any(it.release for it in stack.selections):
            doubted.add("python-mismatch")
        if stack.gpus:
            doubted.add("no-gpu")
        return doubted - self.proven

    def cause(self, code: str) -> Cause:
        general = causes()[code]
        if misfit := self.misfits.get(code):
            return replace(general, problem=misfit.problem, remedy=misfit.remedy)
        detail, remedy = self._specifics(code)
        return Cause(f"{general.problem} {detail}".strip(), remedy or general.remedy, general.tell)

    def _specifics(self, code: str) -> tuple[str, str | None]:
        match code, self.facts:
            case "driver-too-new", {"legacy_branch": branch}:
                sm = {"390": 20, "470": 37, "580": 61}.get(branch)
                command = sm and driver_command(Stack(gpus=(f"sm_{sm}",)), None)
                remedy = f"Install {command}, and reboot." if command else None
                return f"Its last branch is {branch}.", remedy
            case "driver-too-old", _ if self._driver_cuda:
                return f"It supports CUDA up to {self._driver_cuda}.", self._older_framework()
            case "driver-too-old", {"needed_cuda": cuda} if known := cuda_release(cuda):
                needed = known.full_driver or known.lowest_driver
                command = driver_command(replace(self.running, driver=needed), None)
                return f"CUDA {cuda} needs driver {needed}.", f"Install {command}, and reboot."
            case "driver-library-mismatch", {"driver": module, "driver_library": library}:
                return f"The module is {module}, and the libraries are {library}.", None
        for framework, catalog in CATALOGS.items():
            built_for = self.facts.get(f"{framework.name}_cuda")
            if code == catalog.faults.toolkit.code and built_for:
                remedy = causes()[code].remedy.replace("X.Y", built_for)
                return f"{framework.package.label} is built for CUDA {built_for}.", remedy
        return self._software_specifics(code)

    def _software_specifics(self, code: str) -> tuple[str, str | None]:
        match code, self.facts:
            case "gcc-too-new", {"gcc_limit": limit}:
                return f"Its limit is gcc {limit}.", f"Run {gcc_command(limit)}."
            case "cuda-library-missing", {"library": library}:
                return f"It is {library}.", _library_remedy(library)
            case "image-deleted", {"image": image}:
                cuda = ".".join(image.partition(":")[2].split("-")[0].split(".")[:2])
                return "", causes()[code].remedy.replace("X.Y", read_version("cuda", cuda) or "X.Y")
            case "aws-capacity", {"instance_type": instance_type}:
                return "", causes()[code].remedy.replace("TYPE", instance_type)
            case "gpu-too-new" | "gpu-too-old", _ if self._sm:
                remedy = causes()[code].remedy.replace("CARD", f"sm_{self._sm}")
                return f"It is sm_{self._sm}.", remedy
        return "", None

    def _older_framework(self) -> str | None:
        """The remedy for an old driver: a later one, or a build that suits this one."""
        named = (it.framework for it in self.running.selections if it.version)
        install = newest_install(next(named, FRAMEWORKS[0]), self.running.gpus, self._driver)
        return install and (
            "Install a later driver, as with `sudo ubuntu-drivers install`. Or, on Python "
            f"{install[0]} or a little earlier, run {install[1]}."
        )


def _library_remedy(library: str) -> str | None:
    name, _, version = library.partition(".so.")
    if name.startswith("libcudnn") and version:
        package = f"cudnn={version.partition('.')[0]}"
    elif name == "libcudart" and version in ("9.2", "10.0", "10.1", "10.2"):
        package = f"cudatoolkit={version}"
    else:
        return None
    return (
        f"Run `conda install -c conda-forge {package}` and "
        "`export LD_LIBRARY_PATH=$CONDA_PREFIX/lib:$LD_LIBRARY_PATH`. "
        "A link to another version will not do."
    )
