"""NVIDIA's own installers: the runfiles, and the local .deb repositories."""

from dataclasses import dataclass

from gpurig.compat.tables import load_table
from gpurig.versions import within

INSTALLER_KINDS = ("runfile", "deb")


@dataclass(frozen=True)
class PublishedInstaller:
    version: str
    site: str
    path: str
    sha256: str | None


def installer_versions(kind: str) -> list[str]:
    return list(load_table("installers")[kind])


def published_installer(kind: str, cuda: str) -> PublishedInstaller | None:
    """A short version means its newest release."""
    data = load_table("installers")
    versions = [version for version in data[kind] if within(version, cuda)]
    if not versions:
        return None
    row = data[kind][versions[-1]]
    return PublishedInstaller(
        versions[-1], data["site"][row["site"]], row["path"], row.get("sha256")
    )
