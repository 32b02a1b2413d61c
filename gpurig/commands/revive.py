"""`revive`: from an old repository to a spec, a lock, and a verified image in which it loads."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from gpurig.commands.build_image import BuildOptions, Built, build_image
from gpurig.commands.init import asked_stack
from gpurig.commands.lock import lock, plan_lock
from gpurig.compat.stack import Stack
from gpurig.findings import BadInput, Faulty, Finding
from gpurig.image.oci import full_tag
from gpurig.lock.file import parse_lock, read_lock
from gpurig.outputs import require_writable
from gpurig.paths import user_path
from gpurig.progress import Progress
from gpurig.revive.draft import ProjectDraft, draft_for
from gpurig.revive.evidence import Evidence, Project
from gpurig.revive.project_files import clone, files_for_the_image
from gpurig.revive.readers import gather_evidence
from gpurig.revive.repair import Repair, Repairer, repairs_in
from gpurig.revive.spec_text import is_unedited, sealed
from gpurig.revive.trial import TRIAL_SECONDS, Trial, try_project
from gpurig.sandbox.machine import Machine
from gpurig.spec.addresses import git_address
from gpurig.spec.load import load_spec
from gpurig.spec.locate import LOCAL_SPEC, lock_path
from gpurig.spec.project import open_project
from gpurig.spec.project_values import command as checked_command
from gpurig.spec.values import BadValue
from gpurig.store.cache import atomic_write
from gpurig.target.choice import TargetChoice
from gpurig.text import decode

MOST_ATTEMPTS = 8


@dataclass(frozen=True)
class ReviveOptions:
    source: str = "."
    gpus: Sequence[str] = ()
    cuda: str | None = None
    driver: str | None = None
    tag: str | None = None
    run: str | None = None
    sandbox: str | None = None

    @property
    def address(self) -> str | None:
        """The source as a git address, unless it is a path here."""
        return None if user_path(self.source).exists() else git_address(self.source)


@dataclass(frozen=True)
class RevivePlan:
    options: ReviveOptions
    project: Project
    evidence: Evidence
    asked: Stack
    # The first draft, or None if the folder has a spec of the user's, which is then only tried.
    draft: ProjectDraft | None
    findings: list[Finding]

    @property
    def spec_path(self) -> Path:
        return self.project.folder / LOCAL_SPEC


@dataclass(frozen=True)
class Attempt:
    """One spec, and how far it got."""

    draft: ProjectDraft | None
    repairs: tuple[Repair, ...] = ()
    errors: Sequence[Finding] = ()  # Why there is no image.
    built: Built | None = None
    trial: Trial | None = None
    lock: bytes | None = None

    @property
    def progress(self) -> tuple[bool, bool, int]:
        if self.trial is None:
            return False, False, len(self.repairs)
        return True, self.trial.obstacle is None, -len(self.trial.failures)


@dataclass(frozen=True)
class Revival:
    best: Attempt
    attempts: int
    # Why the last repairs led to no image, if they did not.
    dead_end: Sequence[Finding] = field(default_factory=list)


def check_options(options: ReviveOptions) -> None:
    """Refuse a bad flag before anything is cloned or downloaded."""
    if options.tag is not None:
        full_tag(options.tag)
    Machine(options.sandbox, Progress())
    if not options.source or (options.run is not None and not options.run.strip()):
        raise BadInput.of(
            "bad-flag", "--from and --run need a value.", "Give one, or leave it out."
        )
    try:
        checked_command(options.run or "")
    except BadValue as error:
        raise BadInput.of("bad-flag", f"--run: {error.problem}", error.remedy) from None
    if options.gpus:
        asked_stack(list(options.gpus), options.cuda, options.driver)


def plan_revive(options: ReviveOptions, progress: Progress) -> RevivePlan:
    """Read the project and choose its stack. Only a clone is written."""
    given = clone(options.address, progress) if options.address else user_path(options.source)
    project, evidence = gather_evidence(given)
    path = project.folder / LOCAL_SPEC
    if path.exists() and not is_unedited(decode(path.read_bytes())):
        _require_agreement(path, options)
        return RevivePlan(options, project, evidence, Stack(), None, [])
    asked, findings = asked_stack(list(options.gpus), options.cuda, options.driver)
    progress.say("Choosing the stack")
    return RevivePlan(
        options, project, evidence, asked, _draft(project, evidence, asked, ()), findings
    )


def _require_agreement(path: Path, options: ReviveOptions) -> None:
    spec = load_spec(path)
    gpus = asked_stack(list(options.gpus), None, None)[0].gpus if options.gpus else ()
    if not set(gpus) <= set(spec.gpus) or not spec.cuda.startswith(options.cuda or ""):
        problem = f"{path} is yours, and is not for the card or the CUDA that the flags name."
        raise BadInput.of("spec-exists", problem, "Edit it, or move it away to start afresh.")
    if not spec.files and not any(it.editable for it in open_project(str(path)).requirements.lines):
        problem = f"{path} is yours, and its image would not hold the code that is to be tried."
        raise BadInput.of(
            "spec-exists", problem, "Add `files: [.]`, or move it away to start afresh."
        )


def _draft(
    project: Project, evidence: Evidence, asked: Stack, repairs: Sequence[Repair]
) -> ProjectDraft:
    draft = draft_for(project, evidence, asked, project.folder, repairs)
    return replace(draft, spec=replace(draft.spec, files=files_for_the_image(project)))


def revive(plan: RevivePlan, progress: Progress) -> Revival:
    """Build, try and repair until nothing more is gained. The best spec is left, and verified."""
    require_writable(plan.spec_path, "--from")
    attempts: list[Attempt] = []
    try:
        attempts += [_attempt(plan, plan.draft, (), progress)]
        while plan.draft and len(attempts) < MOST_ATTEMPTS:
            if (following := _next_attempt(plan, attempts, progress)) is None:
                break
            attempts.append(following)
    finally:
        if attempts:
            best = _saved_with_guards(plan, max(attempts, key=lambda it: it.progress))
    if best.trial:
        best = replace(best, built=_build(plan, progress, verify=True))
    return Revival(best, len(attempts), attempts[-1].errors if best.trial else [])


def _attempt(
    plan: RevivePlan, draft: ProjectDraft | None, repairs: tuple[Repair, ...], progress: Progress
) -> Attempt:
    try:
        # The lock warns of faults that are cheaper to mend before anything is built.
        while draft and (new := [it for it in _locked(plan, draft, progress) if it not in repairs]):
            repairs = _announced(repairs, new, progress)
            draft = _draft(plan.project, plan.evidence, plan.asked, repairs)
        built = _build(plan, progress, verify=False)
    except (BadInput, Faulty) as error:
        return Attempt(draft, repairs, error.findings)
    progress.say("Loading the project's code")
    image = TargetChoice(built.tag if built.in_engine else str(built.archive))
    path = lock_path(plan.spec_path)
    with image.opened(
        progress, None if built.in_engine else plan.options.sandbox, TRIAL_SECONDS
    ) as target:
        trial = try_project(target, read_lock(path), plan.project, plan.options.run)
    return Attempt(draft, repairs, (), built, trial, path.read_bytes())


def _locked(plan: RevivePlan, draft: ProjectDraft, progress: Progress) -> list[Repair]:
    """Save and lock a draft, and return the repairs that the lock's warnings ask for."""
    _save(plan.spec_path, sealed(draft.text()).encode())
    progress.say(f"Trying {draft.summary}")
    locked = lock(plan_lock(str(plan.spec_path), plan.options.sandbox, progress), False, progress)
    return [it for each in locked.findings for it in repairs_in(each, each.problem.rstrip("."))]


def _announced(
    earlier: tuple[Repair, ...], new: Sequence[Repair], progress: Progress
) -> tuple[Repair, ...]:
    repairs = tuple(dict.fromkeys([*earlier, *new]))
    for repair in repairs[len(earlier) :]:
        progress.say(f"Repair: {repair}")
    return repairs


def _build(plan: RevivePlan, progress: Progress, verify: bool) -> Built:
    options = BuildOptions(tag=plan.options.tag, sandbox=plan.options.sandbox, verify=verify)
    return build_image(open_project(str(plan.spec_path)), options, progress)


def _next_attempt(
    plan: RevivePlan, attempts: Sequence[Attempt], progress: Progress
) -> Attempt | None:
    """Apply the first untried repair for each failure. A spec that was tried is not tried again."""
    last = attempts[-1]
    repairs, texts = last.repairs, {_content(it.draft) for it in attempts if it.draft}
    choices = list(_choices(plan, last)) if last.draft else []
    while new := [it for each in choices for it in [it for it in each if it not in repairs][:1]]:
        repairs = tuple(dict.fromkeys([*repairs, *new]))
        try:
            draft = _draft(plan.project, plan.evidence, plan.asked, repairs)
        except (BadInput, Faulty) as error:
            return Attempt(None, (), error.findings)
        if _content(draft) not in texts:
            return _attempt(plan, draft, _announced(last.repairs, repairs, progress), progress)
    return None


def _content(draft: ProjectDraft) -> str:
    plan = draft.plan
    lines = sorted(line.request for line, _ in plan.pip.values())
    return repr((draft.spec, lines, sorted(plan.conda), sorted(plan.without)))


def _choices(plan: RevivePlan, attempt: Attempt) -> Iterator[list[Repair]]:
    draft = attempt.draft
    assert draft
    packages = parse_lock(attempt.lock, "").pypi.installed.packages if attempt.lock else ()
    versions = draft.versions | {it.name: it.version for it in packages}
    repairer = Repairer(plan.project, plan.evidence, draft.plan, draft.spec.python, versions)
    yield from repairer.for_build(attempt.errors)
    if attempt.trial and attempt.trial.failures:
        day = draft.day_of_newest_pin()
        earlier = day if day and day < (draft.spec.as_of or "") else None
        yield from (list(repairer.for_failure(it, earlier)) for it in attempt.trial.failures)


def _saved_with_guards(plan: RevivePlan, attempt: Attempt) -> Attempt:
    """Save the attempt's spec, with what worked under `imports` and `tests`, and its lock."""
    if not (draft := attempt.draft):
        return attempt
    if trial := attempt.trial:
        draft = replace(draft, spec=replace(draft.spec, imports=trial.imports, tests=trial.tests))
    _save(plan.spec_path, sealed(draft.text()).encode())
    if attempt.lock:
        _save(lock_path(plan.spec_path), attempt.lock)
    return replace(attempt, draft=draft)


def _save(path: Path, content: bytes) -> None:
    if (
        path.name == LOCAL_SPEC.name
        and path.exists()
        and not is_unedited(decode(path.read_bytes()))
    ):
        problem = f"{path} was edited while revive ran."
        raise BadInput.of("spec-exists", problem, "Revive again, to try it as it is.")
    with atomic_write(path) as file:
        file.write(content)
