"""Locks each step's source and its build-only packages."""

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
    """`lock` is the environment that the step runs in."""
    debs = {deb.sha256 for deb in lock.debian.base + lock.debian.extra}
    versions = {it.name: it.version for it in lock.pypi.installed.packages}
    given = json_sha256(
        step.apt and (step.apt, sorted(debs)),
        step.pip and (step.pip, versions, lock.python),
        step.conda,
        spec.as_of,
    )
    locked = LockedStep(name=step.name, source=source, run=step.run, given=given)
    if earlier and earlier.given == given:
        return earlier.model_copy(update={"source": source, "run": step.run})
    if step.apt:
        solved = solve_debs(tuple(sorted({*spec.apt, *step.apt})))
        more = tuple(deb for deb in solved.base + solved.extra if deb.sha256 not in debs)
        locked = locked.model_copy(update={"debs": more})
    if step.conda:
        kept = earlier.conda.packages if earlier and earlier.conda else ()
        locked = locked.model_copy(update={"conda": solve_conda(step.conda, kept)})
    if step.pip:
        kept_versions = {it.name: it.version for it in earlier.python.packages} if earlier else {}
        question = ResolveRequest(step.pip, preferred=kept_versions)
        try:
            locked = locked.model_copy(update={"python": _beside(lock, question, solver)})
        except NoSolution as error:
            raise unsolvable(f"In the step {step.name}: {error}", lock.python, spec) from None
    return locked


def _beside(lock: Lock, question: ResolveRequest, solver: PythonSolver) -> PythonPackages:
    """What the environment has stays as it is."""
    present = lock.pypi.installed.packages
    given = [it.name for it in present if it.origin or "+" in it.version]
    held = [f"{it.name}=={it.version}" for it in present if it.name not in given]
    solved, _ = solver.solve(replace(question, constraints=held, excludes=given))
    names = {it.name for it in present}
    return PythonPackages(
        wheels=tuple(it for it in solved.wheels if it.name not in names),
        sources=tuple(it for it in solved.sources if it.name not in names),
    )
