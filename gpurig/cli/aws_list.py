"""The flags of `aws-list`, and its result as text and JSON."""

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
        from gpurig.commands import aws_list as command

        if context.config.run.dry:
            result.lines.append("Would list gpurig's EC2 instances.")
            return
        survey = command.aws_list(region, profile)
        result.findings += survey.findings
        result.fields["instances"] = [
            aws_output.launch_json(it.launch, it.account.region) for it in survey.found
        ]
        nothing = [f"gpurig has nothing in {', '.join(survey.regions)}."]
        result.lines += aws_output.table(survey.found) if survey.found else nothing
