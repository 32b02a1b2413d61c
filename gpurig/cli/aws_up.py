"""The flags of `aws-up`, and its plan or instance as text and JSON."""

from pathlib import Path
from typing import TYPE_CHECKING

from invoke import Context, task

from gpurig.cli import aws_output, flags
from gpurig.cli.output import Result, reported

if TYPE_CHECKING:
    from gpurig.aws.client import Account
    from gpurig.aws.launch import ReadyInstance
    from gpurig.aws.plan import Plan
    from gpurig.aws.request import Request


@task(
    auto_shortflags=False,
    iterable=["ssh_from"],
    help={
        "spec": flags.SPEC,
        "type": "The instance type. Default: the first on offer that suits the spec's gpus.",
        "name": "One instance goes by each name. Default: after the spec.",
        "region": aws_output.REGION,
        "profile": aws_output.PROFILE,
        "hours": "It stops itself this long after it starts. Default: 8. 0 is never.",
        "spot": "Use Spot. It terminates, with its disk, where another would stop.",
        "system": "debian-12 (the default), debian-13, ubuntu-22.04 or ubuntu-24.04.",
        "ami": "Boot this AMI, and not the publisher's newest.",
        "user": "The user who logs in. Default: admin on Debian, ubuntu on Ubuntu.",
        "disk": "The disk's size in GiB. Default: from the layers.",
        "ssh_from": "Open SSH to this address or CIDR. Default: your address. Can be repeated.",
        "subnet": "Use this subnet, and not the default VPC's.",
        "public_ip": "Ask for a public address in a --subnet that gives none by itself.",
        "security_group": "Use this security group as it is.",
        "key": "Log in with this private key. Default: a new one.",
        "key_name": "Use this EC2 key pair, whose private half is --key.",
        "driver": "Install the NVIDIA driver. On by default.",
        "verify": "Run the verify suite with --require-gpu. On by default.",
        "keep": "After a failure or Ctrl-C, keep what was made.",
        "dry_run": aws_output.DRY_RUN,
        "json": flags.JSON,
    },
)
def aws_up(
    context: Context,
    spec: str | None = None,
    type: str | None = None,
    name: str | None = None,
    region: str | None = None,
    profile: str | None = None,
    hours: str | None = None,
    spot: bool = False,
    system: str | None = None,
    ami: str | None = None,
    user: str | None = None,
    disk: str | None = None,
    ssh_from: list[str] | None = None,
    subnet: str | None = None,
    public_ip: bool = False,
    security_group: str | None = None,
    key: str | None = None,
    key_name: str | None = None,
    driver: bool = True,
    verify: bool = True,
    keep: bool = False,
    dry_run: bool = False,
    json: bool = False,
) -> None:
    """Launch an EC2 GPU instance, provision it with a spec, and verify it."""
    with reported(json) as result:
        from gpurig.aws.images import named_system
        from gpurig.aws.instance_types import named_type
        from gpurig.aws.launch import ReadyInstance
        from gpurig.aws.request import (
            Request,
            read_disk,
            read_hours,
            read_name,
            read_ranges,
            read_text,
        )
        from gpurig.cli.progress import TerminalProgress
        from gpurig.commands import aws_up as command
        from gpurig.spec.project import open_project

        project = open_project(spec)
        request = Request(
            name=read_name(name, project.spec_path),
            type=None if type is None else named_type(type),
            hours=read_hours(hours),
            spot=spot,
            system=None if system is None else named_system(system),
            ami=read_text("ami", ami),
            user=read_text("user", user),
            disk_gib=read_disk(disk),
            subnet=read_text("subnet", subnet),
            public_ip=public_ip,
            security_group=read_text("security-group", security_group),
            ssh_from=read_ranges(ssh_from or []),
            key_name=read_text("key-name", key_name),
            key=None if key is None else Path(key).expanduser().absolute(),
            keep=keep,
            driver=driver,
            verify=verify,
        )
        dry = dry_run or context.config.run.dry
        done = command.aws_up(
            project, request, TerminalProgress(), region=region, profile=profile, dry_run=dry
        )
        result.findings += done.findings
        if isinstance(done.instance, ReadyInstance):
            _add_instance(result, done.instance, done.account)
        else:
            _add_plan(result, done.instance, request, done.account)


def _add_plan(result: Result, plan: "Plan", request: "Request", account: "Account") -> None:
    from gpurig.aws.plan import NewInstance, describe_time_limit, size_warnings

    fields: dict[str, object] = {"name": request.name, "region": account.region, "id": None}
    fields |= {"type": plan.type.name, "spot": plan.spot, "hours": plan.hours}
    if isinstance(plan, NewInstance):
        zones = [it.zone for it in plan.subnets]
        size = f"{request.disk_gib} GiB" if request.disk_gib else "sized from the layers"
        sources = ", ".join(request.ssh_from) or "this machine's address"
        fields |= {"ami": plan.ami.id, "ami_name": plan.ami.name, "zones": zones}
        result.lines += [
            f"Would launch {plan.type} as {request.name}, and provision it.",
            f"  zone: the first with room of {', '.join(zones)}",
            f"  AMI:  {plan.ami.name} ({plan.ami.id})",
            f"  disk: encrypted, {size}",
            f"  SSH:  as {plan.user}, with {request.key or 'a new key'}, "
            + (f"through {group}" if (group := request.security_group) else f"from {sources}"),
            *size_warnings(plan, request),
        ]
    else:
        fields |= {"id": plan.instance.id, "ami": plan.instance.ami}
        result.lines.append(
            f"Would launch nothing, and provision {request.name} again: it is {plan.instance.id}, "
            f"a {plan.type}, now {plan.instance.state}."
        )
    result.lines.append(describe_time_limit(plan.hours, plan.spot))
    result.fields["plan"] = fields


def _add_instance(result: Result, ready: "ReadyInstance", account: "Account") -> None:
    from gpurig.aws.plan import describe_time_limit

    launch, login, report = ready.launch, ready.login, ready.host.report
    instance = login.instance
    if report:
        result.add_report(report)
    else:
        result.lines.append("Not verified.")
    result.findings += [it for it in ready.host.findings if it not in result.findings]
    result.fields |= {"instance": aws_output.launch_json(launch, account.region)}
    result.fields |= {"ssh": login.command, "host": login.host, "key": str(login.key)}
    when = f" That is at {at.astimezone():%H:%M %Z on %d %b}." if (at := instance.stops_at) else ""
    result.lines += [
        f"{launch.name} is ready: {instance.id}, a {instance.type} in {instance.zone}.",
        describe_time_limit(instance.hours or 0, instance.spot) + when,
        f"Log in:  {login.command}",
        f"Remove:  {account.command('aws-down', launch.name)}",
    ]
