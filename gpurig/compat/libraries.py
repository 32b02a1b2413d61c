"""Which Debian package has a system library."""

from gpurig.compat.tables import table


def apt_package_with(library: str) -> str | None:
    return dict[str, str](table("libraries")["packages"]).get(library)
