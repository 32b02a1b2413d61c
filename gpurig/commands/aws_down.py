"""`aws-down`: removes launches, with their disks, key pairs and security groups."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gpurig.aws.inventory import Found, select_launches, survey
from gpurig.aws.removal import remove_launches
from gpurig.aws.request import default_name
from gpurig.findings import BadInput, Finding
from gpurig.progress import Progress
from gpurig.spec.locate import locate_spec


@dataclass(frozen=True)
class AwsDownResult:
    # What was removed, or in a dry run what would be.
    launches: Sequence[Found]
    searched_regions: Sequence[str]
    findings: Sequence[Finding]


def aws_down(
    names: Sequence[str],
    progress: Progress,
    *,
    confirm: Callable[[Sequence[Found]], bool],
    spec: str | None = None,
    everyone: bool = False,
    region: str | None = None,
    profile: str | None = None,
    dry_run: bool = False,
) -> AwsDownResult:
    """Removes the named launches and the spec's, or else all of the caller's or of everyone.

    `confirm` is given the launches first, and nothing is removed unless it returns True.
    """
    names = [it.strip() for it in names]
    if spec is not None:
        names.append(default_name(locate_spec(spec)))
    if names and everyone:
        problem = "--everyone removes all, and so does not go with --name or --spec."
        raise BadInput.of("bad-flag", problem, "Name someone else's instance by its ID.")

    existing = survey(region, profile)
    selected = select_launches(existing, names, everyone)
    findings = list(existing.findings)
    if not names and (others := len(existing.found) - len(selected)):
        problem = f"Left alone: {others} that someone else, or another identity, launched."
        remedy = "See `gpurig aws-list`, and give --name ID or --everyone."
        findings.append(Finding("aws-others", "note", problem, remedy))

    if selected and not dry_run:
        if not confirm(selected):
            raise BadInput.of("not-confirmed", "Nothing was removed.", "Answer y, or give --yes.")
        remove_launches(selected, progress)
    return AwsDownResult(selected, existing.regions, findings)
