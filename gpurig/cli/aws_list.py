from invoke import Context, task

from gpurig.cli import aws_output, flags
from gpurig.cli.output import reported


@task(
    auto_shortflags=False,
    help={"region": aws_output.REGIONS, "profile": aws_output.PROFILE, "json": flags.JSON},
)
def aws_list(
    context: Context, region: str | None = None, profile: str | None = None, json: bool = False
) -> None:
    """List gpurig's EC2 instances, with their age and time left."""
    with reported(json) as result:
        from gpurig.aws.inventory import survey

        if context.config.run.dry:
            result.lines.append("Would list gpurig's EC2 instances.")
            return
        seen = survey(region, profile)
        result.findings += seen.findings
        result.fields["instances"] = [
            aws_output.launch_json(it.launch, it.account.region) for it in seen.found
        ]
        nothing = [f"gpurig has nothing in {', '.join(seen.regions)}."]
        result.lines += aws_output.table(seen.found) if seen.found else nothing
