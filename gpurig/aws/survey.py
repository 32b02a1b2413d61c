"""What gpurig has at AWS, region by region, and removing a choice of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from gpurig.aws import removal
from gpurig.aws.account import Account, connect, enabled_regions
from gpurig.aws.errors import translated
from gpurig.aws.inventory import Launch, launches, stray_disks
from gpurig.aws.local import regions_in_use
from gpurig.findings import BadInput, Finding, GpurigError, ToolFailed
from gpurig.progress import Progress
from gpurig.spec.project import default_tag

EVERY_REGION = "all"


@dataclass(frozen=True)
class Found:
    account: Account
    launch: Launch

    @property
    def is_callers(self) -> bool:
        return self.launch.owner == self.account.owner

    def goes_by(self, name: str) -> bool:
        """A name is only ever the caller's own. A colleague's instance takes its ID."""
        if any(name == it.id for it in self.launch.instances):
            return True
        return self.is_callers and name in (self.launch.name, self.launch.alias)


@dataclass
class Survey:
    regions: list[str] = field(default_factory=list)
    found: list[Found] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


def default_name(spec_path: Path) -> str:
    return default_tag(spec_path).partition(":")[2]


def survey(region: str | None, profile: str | None) -> Survey:
    seen = Survey()
    with translated():
        if region != EVERY_REGION:
            _look(seen, connect(region, profile))
        else:
            _look_everywhere(seen, profile)
    if elsewhere := [it for it in regions_in_use() if it not in seen.regions]:
        problem = f"This machine also holds the keys of launches in {', '.join(elsewhere)}."
        seen.findings.append(Finding("aws-elsewhere", "note", problem, "Give --region all."))
    return seen


def _look_everywhere(seen: Survey, profile: str | None) -> None:
    """Organisations often forbid most regions, which must not hide the others."""
    for region in enabled_regions(profile):
        try:
            with translated():
                _look(seen, connect(region, profile))
        except GpurigError as error:
            [failure] = error.findings
            problem = f"{region} was not searched. {failure.problem}"
            seen.findings.append(Finding(failure.code, "warning", problem, failure.remedy))
    if not seen.regions:
        raise ToolFailed(*(replace(it, severity="error") for it in seen.findings[:1]))


def _look(seen: Survey, account: Account) -> None:
    seen.found += [Found(account, launch) for launch in launches(account)]
    for disk in stray_disks(account):
        problem = f"{disk} has gpurig's tags and no instance, and is billed. Someone kept it."
        command = f"aws ec2 delete-volume --region {account.region} --volume-id {disk}"
        remedy = f"If its data can go, run `{command}`."
        seen.findings.append(Finding("aws-stray-disk", "warning", problem, remedy))
    seen.regions.append(account.region)


def chosen(seen: Survey, names: Sequence[str], everyone: bool) -> list[Found]:
    """Without names, all that is the caller's."""
    if unknown := [name for name in names if not any(it.goes_by(name) for it in seen.found)]:
        problem = f"You have nothing named {unknown[0][:100]!r} in {', '.join(seen.regions)}."
        remedy = "See `gpurig aws-list --region all`. Name someone else's instance by its ID."
        raise BadInput.of("aws-not-found", problem, remedy)
    if names:
        return [it for it in seen.found if any(map(it.goes_by, names))]
    return [it for it in seen.found if everyone or it.is_callers]


def take_down(doomed: Sequence[Found], progress: Progress) -> None:
    """Every instance is told to end before any is waited for, and one failure stops no other."""
    failures: list[Finding] = []
    for step, doing in ((removal.terminate, "Terminating"), (removal.clear_away, "Clearing away")):
        done = []
        for it in doomed:
            try:
                if it.launch.instances or step is removal.clear_away:
                    progress.say(f"{doing} {it.launch.name} in {it.account.region}")
                with translated():
                    step(it.account, it.launch)
                done.append(it)
            except GpurigError as error:
                left = f"{it.launch.name} ({', '.join(it.launch.parts)}) is not wholly removed."
                failures += [
                    replace(why, problem=f"{left} {why.problem}") for why in error.findings
                ]
        doomed = done
    if failures:
        raise ToolFailed(*failures)
