import sys

from invoke import Context, task

from gpurig.cli import aws_output, flags
from gpurig.cli.output import reported
from gpurig.findings import BadInput, Finding


@task(
    auto_shortflags=False,
    iterable=["name"],
    help={
        "name": "Remove only this one, by name or instance ID. Can be repeated.",
        "spec": "Remove only the one that is named after this spec.",
        "everyone": "Also remove what gpurig made for other users of the account.",
        "region": aws_output.REGIONS,
        "profile": aws_output.PROFILE,
        "yes": "Do not ask.",
        "dry_run": aws_output.DRY_RUN,
        "json": flags.JSON,
    },
)
def aws_down(
    context: Context,
    name: list[str] | None = None,
    spec: str | None = None,
    everyone: bool = False,
    region: str | None = None,
    profile: str | None = None,
    yes: bool = False,
    dry_run: bool = False,
    json: bool = False,
) -> None:
    """Remove your EC2 instances of gpurig's, with their disks, keys and security groups."""
    with reported(json) as result:
        from gpurig.aws.inventory import select_launches, survey
        from gpurig.aws.removal import remove_launches
        from gpurig.aws.request import default_name
        from gpurig.cli.progress import TerminalProgress
        from gpurig.spec.locate import locate_spec

        names = [it.strip() for it in name or []]
        if spec is not None:
            names.append(default_name(locate_spec(spec)))
        if names and everyone:
            problem = "--everyone removes all, and so does not go with --name or --spec."
            raise BadInput.of("bad-flag", problem, "Name someone else's instance by its ID.")
        seen = survey(region, profile)
        doomed = select_launches(seen, names, everyone)
        result.findings += seen.findings
        if others := 0 if names else len(seen.found) - len(doomed):
            problem = f"Left alone: {others} that someone else, or another identity, launched."
            remedy = "See `gpurig aws-list`, and give --name ID or --everyone."
            result.findings.append(Finding("aws-others", "note", problem, remedy))
        listed = [aws_output.launch_json(it.launch, it.account.region) for it in doomed]
        dry = dry_run or context.config.run.dry
        result.fields["plan" if dry else "removed"] = listed
        if not doomed:
            result.lines.append(f"You have nothing to remove in {', '.join(seen.regions)}.")
        elif dry:
            result.lines += ["Would remove, with their disks:", *aws_output.table(doomed)]
        else:
            if not yes:
                _confirm(aws_output.table(doomed))
            remove_launches(doomed, TerminalProgress())
            result.lines += [f"Removed {', '.join(it.launch.parts)}." for it in doomed]


def _confirm(table: list[str]) -> None:
    question = "Destroy these, and all that is on their disks? [y/N] "
    print(*table, question, sep="\n", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline() if sys.stdin else ""
    if not (answer and sys.stdin.isatty()):
        print(file=sys.stderr)
    if answer.strip().lower() not in ("y", "yes"):
        raise BadInput.of("not-confirmed", "Nothing was removed.", "Answer y, or give --yes.")
