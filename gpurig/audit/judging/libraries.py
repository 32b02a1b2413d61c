"""Finds the faults that do not depend on the card.

These are damaged files, missing and duplicate libraries, executable stacks, and stubs or driver
libraries that the loader would take in place of the host's driver.
"""

import posixpath
import re
from collections.abc import Iterator

from gpurig.audit import names
from gpurig.audit.judging.system import System, python_root
from gpurig.audit.names import short_list, short_path_list
from gpurig.findings import Finding, Severity
from gpurig.frameworks import FRAMEWORKS
from gpurig.versions import numbers

_STRICT_GLIBC = (2, 41)
# By the end of its path, a framework's own finding for a library that lacks its CUDA runtime.
_WITHOUT_RUNTIME = dict(pair for it in FRAMEWORKS for pair in it.binaries.without_runtime.items())

_DLOPENED_DRIVER_LIBRARIES = ("libcuda.so.1", "libnvidia-ml.so.1", "libcuda.so", "libnvidia-ml.so")
# A real driver library has megabytes, so a file smaller than this is a stub.
_LARGEST_STUB = 300_000
_DRIVER_VERSION = re.compile(r"\.so\.([0-9]{3}(?:\.[0-9]{1,3}){1,2})$")


def library_findings(system: System) -> Iterator[Finding]:
    """Yield the findings on damaged, missing and duplicate files, and on executable stacks."""
    yield from _unread_files(system)
    yield from _missing_libraries(system)
    yield from _executable_stacks(system)
    yield from _duplicates(system)


def _unread_files(system: System) -> Iterator[Finding]:
    for path, binary in system.files.items():
        if binary.damage:
            # A whole system often holds broken programs as test data, but rarely broken libraries.
            is_data = system.subject.is_whole_system and not re.search(r"\.so(\.[0-9.]+)?$", path)
            is_data |= system.subject.is_whole_system and bool(re.search("/test", path))
            yield Finding(
                "malformed-file",
                "warning" if is_data and path not in system.essential else "error",
                f"{path} is damaged: {binary.damage}.",
                "Download or build it again.",
            )
    left_out = system.subject.tree.left_out
    if paths := [it.path for it in left_out if it.kind == "outside"]:
        problem = (
            f"The archive has names that climb out of it, which were left out: {short_list(paths)}."
        )
        yield Finding("unsafe-path", "warning", problem, "Do not unpack it. Find out who made it.")
    if paths := [it.path for it in left_out if it.kind == "unreadable"]:
        problem = f"You may not read {short_list(paths)}, so that was not audited."
        yield Finding("unreadable", "warning", problem, "Audit it as a user who may.")


def _missing_libraries(system: System) -> Iterator[Finding]:
    """Yield a finding for each missing essential or CUDA library, and one for all the rest."""
    is_whole, minor = system.subject.is_whole_system, {}
    for name, paths in sorted(system.missing.items()):
        if runtime := names.runtime_version(name):
            for ending, finding in _WITHOUT_RUNTIME.items():
                yield from (finding(it, name, runtime) for it in paths if it.endswith(ending))
                paths = [it for it in paths if not it.endswith(ending)]
        if not paths or (not is_whole and names.is_system(name)):
            continue
        essential = [it for it in paths if it in system.essential and is_whole]
        if essential or names.cuda_family(name):
            yield _not_found(system, name, essential or paths, "error" if essential else "warning")
        elif not names.is_for_a_display(name) and not all(map(names.is_optional, paths)):
            minor[name] = paths
    if minor:
        needs = [f"{name} (for {short_path_list(paths[:1])})" for name, paths in minor.items()]
        yield Finding(
            "library-missing",
            "warning",
            f"The loader finds no {short_list(needs, most=20)}.",
            "No GPU code depends on that. If you use those files, install what they need."
            if is_whole
            else "Wherever this is installed must provide that.",
        )


def _not_found(system: System, name: str, paths: list[str], severity: Severity) -> Finding:
    code = "cuda-library-missing" if names.cuda_family(name) else "library-missing"
    remedy = "Install the package that provides it."
    if elsewhere := [it for it in system.by_name.get(name, ()) if "/stubs/" not in it]:
        remedy = (
            f"It is at {elsewhere[0]}. Add that folder to LD_LIBRARY_PATH or /etc/ld.so.conf.d."
        )
    elif not system.subject.is_whole_system:
        remedy = "Wherever this is installed must provide it."
    return Finding(
        code, severity, f"The loader finds no {name} for {short_path_list(paths)}.", remedy
    )


def _executable_stacks(system: System) -> Iterator[Finding]:
    libc = system.loader.in_cache("libc.so.6")
    glibc = system.files[libc].glibc if libc else None
    if system.subject.is_whole_system and (glibc is None or numbers(glibc) < _STRICT_GLIBC):
        return
    if "glibc.rtld.execstack=2" in system.subject.environment.get("GLIBC_TUNABLES", ""):
        return
    for path, binary in system.files.items():
        if not binary.wants_executable_stack or binary.is_program or ".so" not in path:
            continue
        # Only dlopen refuses such a library. One that a program needs at its start is accepted.
        loaders = system.loaded_by.get(path, ())
        if not python_root(path) and loaders and all(system.files[it].is_program for it in loaders):
            continue
        refuser = f"this glibc, {glibc}, refuses" if glibc else "glibc 2.41 and later refuse"
        yield Finding(
            "exec-stack",
            "error" if glibc and (path in system.essential or python_root(path)) else "warning",
            f"{path} asks for an executable stack, which {refuser} to a library that is loaded "
            'later: "cannot enable executable stack as shared object requires".',
            "Run `patchelf --clear-execstack` on it (patchelf 0.18).",
        )


def _duplicates(system: System) -> Iterator[Finding]:
    copies: dict[str, dict[int, str]] = {}
    for path, binary in system.files.items():
        name = names.loaded_as(path, binary)
        if names.cuda_family(name) and "/stubs/" not in path:
            # Hard links share one Binary, and waste nothing.
            copies.setdefault(name, {}).setdefault(id(binary), path)
    for name, found in sorted(copies.items()):
        if len(found) > 1:
            sizes = [system.files[path].size for path in found.values()]
            folders = list(dict.fromkeys(map(posixpath.dirname, found.values())))
            yield Finding(
                "duplicate-library",
                "note",
                f"{len(found)} copies of {name} waste {sum(sizes) - max(sizes):,} bytes, in "
                f"{short_list(folders)}.",
                "To save the space, make the others links to one, in the layer that adds them.",
            )


def driver_library_findings(system: System, driver: str | None) -> Iterator[Finding]:
    """Yield a finding for each stub or driver library in the subject that would be loaded."""
    for path, (name, is_certain) in _loaded_driver_libraries(system).items():
        version = found[1] if (found := _DRIVER_VERSION.search(path)) else None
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
    """Return the version of the subject's cuda-compat driver, or None if it has none.

    NVIDIA's runtime uses that driver in place of an older one on the host.
    """
    paths = [it for it in system.by_name.get("libcuda.so.1", ()) if "/compat/" in it]
    return next((found[1] for path in paths if (found := _DRIVER_VERSION.search(path))), None)


def _loaded_driver_libraries(system: System) -> dict[str, tuple[str, bool]]:
    """Find the stubs and driver libraries that the loader would take from the subject.

    The result maps each path to the name that leads to it, and to whether GPU work is certain to
    load it.
    """
    loader, found = system.loader, {}
    for name in reversed(_DLOPENED_DRIVER_LIBRARIES):
        # Most programs ask for the name with its version. The bare name is meant for the linker.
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
