"""The flags of `aws-up`, `aws-list` and `aws-down`, and their results as text and JSON."""

import sys
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from invoke import Context, task

from gpurig import text
from gpurig.cli import flags
from gpurig.cli.output import Result, aligned, reported
from gpurig.paths import user_path

if TYPE_CHECKING:
    from gpurig.aws.client import Account
    from gpurig.aws.inventory import Found, Instance, Launch
    from gpurig.aws.launch import ReadyInstance
    from gpurig.aws.plan import Plan
    from gpurig.aws.request import Request

PROFILE = "The AWS profile. Default: boto3's, as from AWS_PROFILE."
REGION = "The AWS region. Default: boto3's, from AWS_DEFAULT_REGION or the profile."
REGIONS = f"{REGION} 'all' is every enabled one."
DRY_RUN = "Only show the plan. Reads from AWS, and changes nothing."
_NO_INSTANCE = "gone"


def launch_json(launch: "Launch", region: str, now: datetime | None = None) -> dict[str, object]:
    """Returns a launch's JSON fields, with its age and time left as of `now` or the present."""
    from gpurig.aws.inventory import AMI_NAME

    fields: dict[str, object] = {
        "name": launch.name,
        "region": region,
        "owner": launch.owner,
        "resources": launch.parts,
        "id": None,
        "state": _NO_INSTANCE,
    }
    for instance in launch.instances[:1]:
        now, stops_at = now or datetime.now(UTC), instance.stops_at
        fields |= {
            "id": instance.id,
            "state": instance.state,
            "type": instance.type,
            "zone": instance.zone,
            "address": instance.address,
            "ami": instance.ami,
            "ami_name": instance.tags.get(AMI_NAME),
            "spot": instance.spot,
            "hours": instance.hours,
            "age_seconds": max(0, int((now - instance.made).total_seconds())),
            "stops_at": stops_at and stops_at.isoformat(timespec="seconds"),
            "seconds_left": stops_at and int((stops_at - now).total_seconds()),
        }
    return fields


def table(found: Sequence["Found"]) -> list[str]:
    rows = [["NAME", "REGION", "INSTANCE", "TYPE", "STATE", "ADDRESS", "AGE", "LEFT", "OWNER"]]
    for it in found:
        owner = "you" if it.is_callers else it.launch.owner.rpartition(":")[2]
        middles = [_cells(instance) for instance in it.launch.instances]
        for middle in middles or [["-", "-", _NO_INSTANCE, "-", "-", "-"]]:
            rows.append([printable(it.launch.name), it.account.region, *middle, printable(owner)])
    return aligned(rows)


def printable(tag: str) -> str:
    """Anyone in the account can write a tag's text."""
    return text.printable(tag)


def _cells(instance: "Instance") -> list[str]:
    now, running = datetime.now(UTC), instance.state in ("pending", "running")
    left = "-" if not running else "no limit" if instance.hours == 0 else "unknown"
    if instance.stops_at:
        left = _span(instance.stops_at - now) if instance.stops_at > now else "overdue"
    kind, address = instance.type + " spot" * instance.spot, running and instance.address
    return [instance.id, kind, instance.state, address or "-", _span(now - instance.made), left]


def _span(time: timedelta) -> str:
    hours, minutes = divmod(max(0, round(time / timedelta(minutes=1))), 60)
    return f"{hours // 24}d{hours % 24:02}h" if hours >= 48 else f"{hours}h{minutes:02}m"


@task(
    auto_shortflags=False,
    iterable=["ssh_from"],
    help={
        "spec": flags.SPEC,
        "type": "The instance type. Default: the first on offer that suits the spec's gpus.",
        "name": "One instance goes by each name. Default: after the spec.",
        "region": REGION,
        "profile": PROFILE,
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
        "dry_run": DRY_RUN,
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
            key=None if key is None else user_path(key).absolute(),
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
    result.fields |= {"instance": launch_json(launch, account.region)}
    result.fields |= {"ssh": login.command, "host": login.host, "key": str(login.key)}
    when = f" That is at {at.astimezone():%H:%M %Z on %d %b}." if (at := instance.stops_at) else ""
    result.lines += [
        f"{launch.name} is ready: {instance.id}, a {instance.type} in {instance.zone}.",
        describe_time_limit(instance.hours or 0, instance.spot) + when,
        f"Log in:  {login.command}",
        f"Remove:  {account.command('aws-down', launch.name)}",
    ]


@task(
    auto_shortflags=False,
    help={"region": REGIONS, "profile": PROFILE, "json": flags.JSON},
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
            launch_json(it.launch, it.account.region) for it in survey.found
        ]
        nothing = [f"gpurig has nothing in {', '.join(survey.regions)}."]
        result.lines += table(survey.found) if survey.found else nothing


@task(
    auto_shortflags=False,
    iterable=["name"],
    help={
        "name": "Remove only this one, by name or instance ID. Can be repeated.",
        "spec": "Remove only the one that is named after this spec.",
        "everyone": "Also remove what gpurig made for other users of the account.",
        "region": REGIONS,
        "profile": PROFILE,
        "yes": "Do not ask.",
        "dry_run": DRY_RUN,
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
            confirm=lambda launches: yes or _ask(table(launches)),
            spec=spec,
            everyone=everyone,
            region=region,
            profile=profile,
            dry_run=dry,
        )
        result.findings += done.findings
        result.fields["plan" if dry else "removed"] = [
            launch_json(it.launch, it.account.region, started) for it in done.launches
        ]
        if not done.launches:
            regions = ", ".join(done.searched_regions)
            result.lines.append(f"You have nothing to remove in {regions}.")
        elif dry:
            result.lines += ["Would remove, with their disks:", *table(done.launches)]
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
