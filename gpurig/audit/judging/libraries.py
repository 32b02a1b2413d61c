"""Faults that do not depend on the card: in the files, and in what the loader makes of them."""

import posixpath
import re
from collections.abc import Iterator

from gpurig.audit import names
from gpurig.audit.judging.packages import python_root
from gpurig.audit.judging.system import System
from gpurig.audit.judging.wording import some, some_files
from gpurig.findings import Finding, Severity
from gpurig.versions import numbers

_STRICT_GLIBC = (2, 41)
_TVM_RUNTIME = "/libtvm_runtime_cuda.so"


def findings(system: System) -> Iterator[Finding]:
    yield from _unread(system)
    yield from _missing(system)
    yield from _executable_stacks(system)
    yield from _duplicates(system)


def _unread(system: System) -> Iterator[Finding]:
    for path, binary in system.files.items():
        if binary.damage:
            # Whole systems hold broken programs as test data, but hardly libraries.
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
        problem = f"The archive has names that climb out of it, which were left out: {some(paths)}."
        yield Finding("unsafe-path", "warning", problem, "Do not unpack it. Find out who made it.")
    if paths := [it.path for it in left_out if it.kind == "unreadable"]:
        problem = f"You may not read {some(paths)}, so that was not audited."
        yield Finding("unreadable", "warning", problem, "Audit it as a user who may.")


def _missing(system: System) -> Iterator[Finding]:
    """One finding for each library that matters, and one for all the others."""
    is_whole, minor = system.subject.is_whole_system, {}
    for name, paths in sorted(system.missing.items()):
        if runtime := names.runtime_version(name):
            yield from (
                _tvm_runtime(it, name, runtime) for it in paths if it.endswith(_TVM_RUNTIME)
            )
            paths = [it for it in paths if not it.endswith(_TVM_RUNTIME)]
        if not paths or (not is_whole and names.is_system(name)):
            continue
        vital = [it for it in paths if it in system.essential and is_whole]
        if vital or names.cuda_family(name):
            yield _not_found(system, name, vital or paths, "error" if vital else "warning")
        elif not names.is_for_a_display(name) and not all(map(names.is_optional, paths)):
            minor[name] = paths
    if minor:
        needs = [f"{name} (for {some_files(paths[:1])})" for name, paths in minor.items()]
        yield Finding(
            "library-missing",
            "warning",
            f"The loader finds no {some(needs, most=20)}.",
            "No GPU code depends on that. If you use those files, install what they need."
            if is_whole
            else "Wherever this is installed must provide that.",
        )


def _not_found(system: System, name: str, paths: list[str], severity: Severity) -> Finding:
    code = "cuda-library-missing" if names.cuda_family(name) else "library-missing"
    remedy = "Install the package that provides it."
    if held := [it for it in system.by_name.get(name, ()) if "/stubs/" not in it]:
        remedy = f"It is at {held[0]}. Add that folder to LD_LIBRARY_PATH or /etc/ld.so.conf.d."
    elif not system.subject.is_whole_system:
        remedy = "Wherever this is installed must provide it."
    return Finding(code, severity, f"The loader finds no {name} for {some_files(paths)}.", remedy)


def _tvm_runtime(path: str, name: str, cuda: str) -> Finding:
    return Finding(
        "tvm-cuda-runtime",
        "warning",
        f"TVM's own CUDA runtime needs CUDA {cuda.removesuffix('.0')}: the loader finds no {name} "
        f"for {path}. TVM runs on the CPU and generates GPU code, but cannot launch it.",
        "Run GPU work through PyTorch, or use that CUDA.",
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
        # Only dlopen refuses: what a program needs from its start gets such a stack.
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
            folders = [posixpath.dirname(path) for path in found.values()]
            yield Finding(
                "duplicate-library",
                "note",
                f"{len(found)} copies of {name} waste {sum(sizes) - max(sizes):,} bytes, in "
                f"{some(folders)}.",
                "To save the space, make the others links to one, in the layer that adds them.",
            )
