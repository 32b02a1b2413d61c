"""What each solver is asked for, given a spec."""

from gpurig.compat.cuda import cuda_release
from gpurig.frameworks import CATALOGS, FRAMEWORKS
from gpurig.frameworks.base import Framework
from gpurig.spec.model import NEWEST, NONE, Spec
from gpurig.toolkits import TOOLKITS, conda
from gpurig.toolkits.base import CondaPackages
from gpurig.versions import BuildVersion, numbers, series, tagged

# What the OS layer holds beside Debian's essential set. mawk and usr-is-merged settle choices
# that apt would otherwise make in favour of bigger packages.
DEBIAN_BASE = ("apt", "ca-certificates", "libgomp1", "mawk", "netbase", "usr-is-merged")


def conda_requests(spec: Spec) -> tuple[str, ...]:
    additions = [
        name if version == NEWEST else f"{name} {version}.*"
        for name, version in (("cudnn", spec.cudnn), ("nccl", spec.nccl))
        if version
    ]
    return (*_toolkit_requests(spec), f"python {spec.python}.*", *additions, *spec.conda)


def _toolkit_requests(spec: Spec) -> list[str]:
    """A toolkit from elsewhere still asks for conda's, so that cuDNN and NCCL are solved to fit."""
    source = TOOLKITS[spec.toolkit].SOURCE
    if isinstance(source, CondaPackages):
        return source.requests(spec.cuda)
    return conda.requests(series(spec.cuda))


def compiler_requests(spec: Spec) -> tuple[str, ...]:
    """The last gcc that nvcc accepts, with C headers of its own time."""
    known = cuda_release(spec.cuda)
    if known is None:
        return ()
    glibc = "2.17" if numbers(spec.cuda) < (12,) else "2.28"
    headers = f"sysroot_linux-64 {glibc}.*"
    if numbers(spec.python) < (3, 8) and glibc == "2.17":
        # This Python.h includes crypt.h, which later builds of the headers leave out.
        headers = "sysroot_linux-64[version='2.17.*',build_number='<=13']"
    return (f"gxx_impl_linux-64 {known.last_gcc}.*", headers)


def pypi_requests(spec: Spec) -> tuple[str, ...]:
    requests = ["pip", "setuptools", "wheel", *spec.pip]
    for framework in FRAMEWORKS:
        version = spec.stack.version(framework.name)
        if version and framework in CATALOGS:
            requests += _catalog_requests(spec, framework, BuildVersion.of(version))
        elif version:
            # A wildcard also matches a post-release, which may be the only wheel of that version.
            requests.append(f"{framework.package.distribution}=={version}.*")
            requests += framework.requirements(version, with_companion=False)
    return tuple(sorted(set(requests)))


def _catalog_requests(spec: Spec, framework: Framework, version: BuildVersion) -> list[str]:
    """Pin a framework and its companion to the releases, and the build, that the spec selects."""

    def specifier(release: str) -> str:
        if version.cuda:
            return f"=={tagged(release, version.cuda)}"
        return f"=={release}" if release.count(".") == 2 else f"=={release}.*"

    chosen = spec.stack.selection(framework)
    release = chosen.release.version if chosen.release else version.release
    requests = [framework.package.distribution + specifier(release)]
    companion = framework.companion if chosen.companion_text != NONE else None
    if companion:
        paired = chosen.companion.version if chosen.companion else chosen.companion_text
        requests.append(companion.distribution + (specifier(paired) if paired else ""))
    return requests + framework.requirements(version.release, with_companion=companion is not None)
