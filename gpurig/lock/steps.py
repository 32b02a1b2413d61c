"""Pins the build-only packages of a spec's step."""

from collections.abc import Callable
from dataclasses import replace

from gpurig.lock.conda import solve_conda
from gpurig.lock.model import Archive, DebianLock, Lock, LockedStep, PythonPackages, json_sha256
from gpurig.lock.python import unsolvable
from gpurig.lock.python_solver import PythonSolver, ResolveRequest
from gpurig.lock.uv import NoSolution
from gpurig.spec.model import Spec, Step


def lock_step(
    step: Step,
    source: Archive | None,
    spec: Spec,
    lock: Lock,
    earlier: LockedStep | None,
    solver: PythonSolver,
    solve_debs: Callable[[tuple[str, ...]], DebianLock],
) -> LockedStep:
    """Pin the packages that a step needs in addition to `lock`, the environment that it runs in.

    The packages of `earlier` are reused if the inputs that they were resolved from are unchanged.
    """
    debs = {deb.sha256 for deb in lock.debian.base + lock.debian.extra}
    versions = {it.name: it.version for it in lock.pypi.installed.packages}
    digest = json_sha256(
        step.apt and (step.apt, sorted(debs)),
        step.pip and (step.pip, versions, lock.python),
        step.conda,
        spec.as_of,
    )
    locked = LockedStep(name=step.name, source=source, run=step.run, given=digest)
    if earlier and earlier.given == digest:
        return earlier.model_copy(update={"source": source, "run": step.run})
    if step.apt:
        solved = solve_debs(tuple(sorted({*spec.apt, *step.apt})))
        missing = tuple(deb for deb in solved.base + solved.extra if deb.sha256 not in debs)
        locked = locked.model_copy(update={"debs": missing})
    if step.conda:
        kept = earlier.conda.packages if earlier and earlier.conda else ()
        locked = locked.model_copy(update={"conda": solve_conda(step.conda, kept)})
    if step.pip:
        kept_versions = {it.name: it.version for it in earlier.python.packages} if earlier else {}
        request = ResolveRequest(step.pip, preferred=kept_versions)
        try:
            locked = locked.model_copy(update={"python": _resolve_additions(lock, request, solver)})
        except NoSolution as error:
            raise unsolvable(f"In the step {step.name}: {error}", lock.python, spec) from None
    return locked


def _resolve_additions(lock: Lock, request: ResolveRequest, solver: PythonSolver) -> PythonPackages:
    """Resolve a request without moving the lock's Python packages, and return only the new ones.

    A package from a URL or a path, or with a local version such as +cu113, is excluded instead of
    constrained, because the index may not have it.
    """
    installed = lock.pypi.installed.packages
    not_on_index = [it.name for it in installed if it.origin or "+" in it.version]
    constraints = [f"{it.name}=={it.version}" for it in installed if it.name not in not_on_index]
    solved, _ = solver.solve(replace(request, constraints=constraints, excludes=not_on_index))
    names = {it.name for it in installed}
    return PythonPackages(
        wheels=tuple(it for it in solved.wheels if it.name not in names),
        sources=tuple(it for it in solved.sources if it.name not in names),
    )
