"""What a lock's wheels give cause to warn of."""

from gpurig.compat.libraries import apt_package_with
from gpurig.compat.rules.wording import listed
from gpurig.findings import Finding
from gpurig.lock.model import Lock


def lock_findings(lock: Lock) -> list[Finding]:
    findings = [
        Finding(
            "files-overlap",
            "warning",
            f"{it.winner} and {it.loser} differ in {it.count} file(s) that both own, like "
            f"{it.example}. Those of {it.winner} are installed.",
            "If you need the other's, ask for only that one.",
        )
        for it in lock.pypi.overlaps
    ]
    installed = {deb.name for deb in lock.debian.base + lock.debian.extra}
    lacking: dict[str, dict[str, str]] = {}
    # What a base of the user's holds is not known here.
    for library, wheel in {} if lock.base else lock.pypi.libraries.items():
        if (package := apt_package_with(library)) and package not in installed:
            lacking.setdefault(wheel, {})[library] = package
    return findings + [
        Finding(
            "system-library-missing",
            "warning",
            f"{wheel} loads {listed(list(libraries))}, which the spec does not install.",
            f"Add to apt: {', '.join(sorted(set(libraries.values())))}.",
        )
        for wheel, libraries in lacking.items()
    ]
