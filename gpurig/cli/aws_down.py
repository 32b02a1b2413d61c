"""The flags of `aws-down`, its question, and its result as text and JSON."""

import sys
from datetime import UTC, datetime

from invoke import Context, task

from gpurig.cli import aws_output, flags
from gpurig.cli.output import reported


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
        from gpurig.cli.progress import TerminalProgress
        from gpurig.commands import aws_down as command

        dry, started = dry_run or context.config.run.dry, datetime.now(UTC)
        done = command.aws_down(
            name or [],
            TerminalProgress(),
            confirm=lambda launches: yes or _ask(aws_output.table(launches)),
            spec=spec,
            everyone=everyone,
            region=region,
            profile=profile,
            dry_run=dry,
        )
        result.findings += done.findings
        result.fields["plan" if dry else "removed"] = [
            aws_output.launch_json(it.launch, it.account.region, started) for it in done.launches
        ]
        if not done.launches:
            regions = ", ".join(done.searched_regions)
            result.lines.append(f"You have nothing to remove in {regions}.")
        elif dry:
            result.lines += ["Would remove, with their disks:", *aws_output.table(done.launches)]
        else:
            result.lines += [f"Removed {', '.join(it.launch.parts)}." for it in done.launches]


def _ask(table: list[str]) -> bool:
    """Shows the table on standard error, and returns whether the user agrees to the removal."""
    question = "Destroy these, and all that is on their disks? [y/N] "
    print(*table, question, sep="\n", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline() if sys.stdin else ""
    if not (answer and sys.stdin.isatty()):  # No terminal has echoed the end of the line.
        print(file=sys.stderr)
    return answer.strip().lower() in ("y", "yes")
