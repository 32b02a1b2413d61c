"""Holds the Python packages that conda-forge's build of a framework brings to the project's date.

No wheel is laid over a package of conda's, and conda alone would take the newest NumPy and Pillow.
"""

from functools import cache

from packaging.utils import canonicalize_name

from gpurig.compat.stack import Stack
from gpurig.findings import BadInput, ToolFailed
from gpurig.frameworks import CATALOGS
from gpurig.lock.conda import lowest_versions
from gpurig.lock.requests import conda_requests, framework_conda_requests
from gpurig.revive.frameworks import spec_for
from gpurig.revive.plan import PackagePlan
from gpurig.spec.model import Spec
from gpurig.versions import NONE, series

_lowest_versions = cache(lowest_versions)


def conda_has(stack: Stack) -> bool:
    """Whether conda-forge can supply the stack's builds from it, or cannot be asked."""
    spec = spec_for(stack, None)
    try:
        if framework_conda_requests(spec):
            _lowest_versions(conda_requests(spec), series(spec.cuda))
    except (BadInput, ToolFailed) as error:
        return isinstance(error, ToolFailed)
    return True


def supplied_by_conda(plan: PackagePlan, spec: Spec) -> list[str]:
    """Return the distributions that the package index need not be asked for."""
    frameworks = (it for it in spec.stack.selections if it.version and it.version.from_conda)
    packages = (package for it in frameworks for package in it.framework.packages)
    names = [it.distribution for it in packages if spec.version(it.key) != NONE]
    return [*names, *(canonicalize_name(it.partition("=")[0]) for it in plan.conda if "=" in it)]


def share_with_conda(plan: PackagePlan, spec: Spec, versions: dict[str, str]) -> Spec:
    """List each package that both would install under `conda`, as near to `versions` as it fits."""
    for companion in (it.companion for it in CATALOGS if it.companion):
        # A companion from PyPI would not load beside conda's framework.
        if spec.version(companion.key) == NONE and companion.distribution in versions:
            del versions[companion.distribution]
            spec = spec.with_versions({companion.key: None})
    requests, driver = conda_requests(spec), series(spec.cuda)
    brought = _lowest_versions(requests, driver)
    shared = {it: versions[key] for it in brought if (key := canonicalize_name(it)) in versions}
    shared = {name: version for name, version in shared.items() if name not in ("pip", "wheel")}
    lowest = _lowest_versions((*requests, *(f"{it} >={shared[it]}" for it in shared)), driver)
    for name, wanted in shared.items():
        key, version = canonicalize_name(name), lowest[name]
        is_same = version == wanted
        reason = "it comes with the framework, and this is " + (
            "the project's" if is_same else f"the nearest to {wanted} that fits"
        )
        for line in (it for it in plan.named(key) if not it.allows(version)):
            plan.warn_of_move(line, version, ", which the framework needs")
        if any(it.name == key and not it.allows(version) for it in plan.lines):
            plan.without[key] = "conda's takes its place"
        plan.pip.pop(key, None)
        plan.conda[f"{name}={version}"], versions[key] = reason, version
    return spec
