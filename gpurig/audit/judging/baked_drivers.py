"""Stubs and driver libraries that the loader would take in place of the host's driver."""

import re
from collections.abc import Iterator

from gpurig.audit import names
from gpurig.audit.judging.system import System
from gpurig.findings import Finding

_OPENED = ("libcuda.so.1", "libnvidia-ml.so.1", "libcuda.so", "libnvidia-ml.so")
# Real ones are megabytes.
_LARGEST_STUB = 300_000
_VERSION = re.compile(r"\.so\.([0-9]{3}(?:\.[0-9]{1,3}){1,2})$")


def findings(system: System, driver: str | None) -> Iterator[Finding]:
    for path, (name, is_certain) in _loaded(system).items():
        version = found[1] if (found := _VERSION.search(path)) else None
        if "/stubs/" in path or (version is None and system.files[path].size < _LARGEST_STUB):
            yield Finding(
                "stub-library-loaded",
                "error" if is_certain else "warning",
                f"The loader gives the stub {path} for {name}, in place of the real library.",
                "Take its folder out of LD_LIBRARY_PATH, /etc/ld.so.conf.d and any RPATH, and "
                "remove the links to it. Stubs belong in LIBRARY_PATH only.",
            )
        elif names.is_driver(name):
            is_meant = "/compat/" in path or (version is not None and version == driver)
            yield Finding(
                "driver-library-mismatch",
                "error" if is_certain and not is_meant else "warning",
                f"The loader gives the image's own {path} for {name}. That works only with the "
                "very same driver on the host"
                + (", or an older one of a data-centre card." if "/compat/" in path else "."),
                "Remove the driver from the image. NVIDIA's runtime brings in the host's.",
            )


def compatibility_driver(system: System) -> str | None:
    """The version of cuda-compat, which NVIDIA's runtime prefers to an older host driver."""
    paths = [it for it in system.by_name.get("libcuda.so.1", ()) if "/compat/" in it]
    return next((found[1] for path in paths if (found := _VERSION.search(path))), None)


def _loaded(system: System) -> dict[str, tuple[str, bool]]:
    """By path: the name that leads there, and whether programs that matter will meet it."""
    loader, found = system.loader, {}
    for name in reversed(_OPENED):
        # Most programs ask for the name with its version. The other is the linker's.
        if path := loader.in_cache(name):
            found[path] = (name, name.endswith(".1"))
        if path := loader.look(name, loader.library_path):
            found[path] = (name, True)
    for user, links in system.links.items():
        for name, path in links.items():
            is_suspect = names.is_driver(name) or ("/stubs/" in path and names.cuda_family(name))
            if is_suspect and not names.is_driver(names.loaded_as(user, system.files[user])):
                was_certain = found.get(path, (name, False))[1]
                found[path] = (name, was_certain or not names.is_optional(user))
    return found
