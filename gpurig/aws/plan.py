"""Decides what `aws-up` will do. It only reads from AWS, so a dry run ends here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path

from gpurig.aws import images, inventory, network, ssh
from gpurig.aws.client import Account
from gpurig.aws.images import DEFAULT_SYSTEM, SYSTEMS, Ami
from gpurig.aws.instance_types import (
    InstanceType,
    instance_types,
    named_type,
    nearest_first,
    suitable_types,
)
from gpurig.aws.inventory import ENDING, Instance, Launch
from gpurig.aws.network import Subnet
from gpurig.aws.request import DEFAULT_HOURS, Request
from gpurig.aws.state import launch_folder
from gpurig.findings import BadInput, Faulty
from gpurig.host.provision import preflight_findings
from gpurig.spec.project import Project

# An instance with less time left would stop while it is being provisioned.
_LEAST_TIME_LEFT = timedelta(minutes=10)


@dataclass(frozen=True)
class NewInstance:
    """The plan to launch an instance."""

    type: InstanceType
    hours: float
    spot: bool
    user: str
    ami: Ami
    subnets: Sequence[Subnet]
    public_ip: bool


@dataclass(frozen=True)
class SameInstance:
    """The plan to reuse the instance that already has the requested name."""

    type: InstanceType
    hours: float
    spot: bool
    user: str
    launch: Launch
    instance: Instance
    key: Path


Plan = NewInstance | SameInstance


def check_offline(project: Project, request: Request) -> None:
    """Raises for any fault that can be found without calling AWS."""
    ssh.require_openssh()
    if request.key:
        ssh.public_key(request.key)
    if request.type:
        # Which system a pinned AMI or an existing instance has is not known yet.
        systems = [request.system] if request.system else list(SYSTEMS)
        if all(preflight_findings(project, request.type.card, system) for system in systems):
            _require_fit(project, request.type, systems[0])


def make_plan(project: Project, request: Request, account: Account) -> Plan:
    """Plans to reuse the caller's instance of the requested name, or else to launch one."""
    for launch in launches_named(account, request.name):
        for instance in launch.instances:
            if instance.state not in ENDING:
                return _same_instance(project, request, account, launch, instance)
    return _new_instance(project, request, account)


def launches_named(account: Account, name: str) -> list[Launch]:
    """Returns the caller's launches that have this name."""
    return [
        it
        for it in inventory.launches(account)
        if it.name == name and inventory.Found(account, it).is_callers
    ]


def _new_instance(project: Project, request: Request, account: Account) -> NewInstance:
    pinned = images.pinned_ami(account, request.ami, request.system) if request.ami else None
    system = pinned.system if pinned else request.system or DEFAULT_SYSTEM
    offered = network.offered_zones(account)
    kind = _offered_type(project, request.type, system, offered, account.region)
    subnets = _subnets(account, request, kind, offered[kind.name])
    public_ip = request.public_ip or not request.subnet or subnets[0].gives_public_address
    if not (public_ip or request.ssh_from or request.security_group):
        raise BadInput.of(
            "aws-network",
            f"{request.subnet} gives its instances no public address.",
            "Give --public-ip if it has a route to the internet. To reach the private address, "
            "give --ssh-from with your own address in that network.",
        )
    if request.security_group:
        network.require_group(account, request.security_group, {it.vpc for it in subnets})
    if request.key_name and request.key:
        ssh.require_key_pair(account, request.key_name, request.key)
    return NewInstance(
        type=kind,
        hours=DEFAULT_HOURS if request.hours is None else request.hours,
        spot=request.spot,
        user=request.user or SYSTEMS[system].user,
        ami=pinned or images.newest_ami(account, system),
        subnets=subnets,
        public_ip=public_ip,
    )


def _offered_type(
    project: Project,
    requested: InstanceType | None,
    system: str,
    offered: Mapping[str, set[str]],
    region: str,
) -> InstanceType:
    """Returns the requested type or the first that suits the spec, if the region offers it.

    Otherwise it raises BadInput, naming the nearest type that the spec runs on.
    """
    if requested:
        _require_fit(project, requested, system)
        if requested.name in offered:
            return requested
    gpus, known = project.spec.gpus, list(instance_types().values())
    on_offer = [it for it in known if it.name in offered]

    @cache
    def runs_on(card: str) -> bool:
        return not preflight_findings(project, card, system)

    def first_usable(types: Sequence[InstanceType]) -> InstanceType | None:
        return next((it for it in types if runs_on(it.card)), None)

    if requested:
        problem = f"{region} does not offer {requested}."
        if requested.name.startswith(("p2.", "p3.", "g3.", "g3s.")):
            problem += " AWS appears to have retired that family."
    elif first := first_usable(suitable_types(on_offer, gpus)):
        return first
    else:
        cards = f" with the spec's cards ({', '.join(gpus)})" if gpus else ""
        problem = f"{region} offers no type{cards} that this spec runs on."
    like = requested or (suitable_types(known, gpus) or known)[0]
    remedy = "This lock runs on no GPU type there. Try another --region, or a newer spec."
    if other := first_usable(nearest_first(like, on_offer, gpus)):
        remedy = f"The nearest that the same lock runs on is {other}: give --type {other.name}."
    raise BadInput.of("aws-type-not-offered", problem, remedy)


def _require_fit(project: Project, kind: InstanceType, system: str) -> None:
    if errors := preflight_findings(project, kind.card, system):
        raise Faulty(*errors)


def _subnets(
    account: Account, request: Request, kind: InstanceType, zones: set[str]
) -> list[Subnet]:
    found = network.subnets(account, request.subnet)
    if usable := [it for it in found if it.zone in zones]:
        return usable
    raise BadInput.of(
        "aws-network",
        f"{kind.name} is not offered in {', '.join(it.zone for it in found)}, which holds "
        f"{request.subnet or 'the default subnets'}.",
        f"Give a --subnet in one of {', '.join(sorted(zones))}.",
    )


def _same_instance(
    project: Project, request: Request, account: Account, launch: Launch, instance: Instance
) -> SameInstance:
    """Plans to reuse an instance, after checking that no flag contradicts it."""
    system = instance.tags.get(inventory.SYSTEM, DEFAULT_SYSTEM)
    agreements = {
        "--type": not request.type or request.type.name == instance.type,
        "--spot": not request.spot or instance.spot,
        "--system": request.system in (None, system),
        "--ami": request.ami in (None, instance.ami),
        "--subnet": request.subnet in (None, instance.subnet),
        "--security-group": request.security_group in (None, *instance.groups),
        "--ssh-from": not request.ssh_from or bool(launch.groups),
        "--key-name": request.key_name in (None, instance.key_name),
        "--disk": request.disk_gib is None
        or str(request.disk_gib) == instance.tags.get(inventory.DISK),
    }
    exists = f"{launch.name} exists as {instance.id}, a {instance.type}"
    remedy = f"Give --name for a second one, or run `{account.command('aws-down', launch.name)}`."
    if differing := [flag for flag, agrees in agreements.items() if not agrees]:
        problem = f"{exists}, and does not match {', '.join(differing)}."
        raise BadInput.of("aws-name-in-use", problem, remedy)
    key = request.key or (launch_folder(account.region, launch.id) / "key").resolve()
    if not key.is_file():
        problem = f"{exists}, but its key is not at {key}."
        raise BadInput.of("aws-name-in-use", problem, f"Name the key with --key. Or else: {remedy}")
    kind = named_type(instance.type)
    _require_fit(project, kind, system)
    hours = next(it for it in (request.hours, instance.hours, DEFAULT_HOURS) if it is not None)
    age = datetime.now(UTC) - instance.started
    if hours and instance.state == "running" and timedelta(hours=hours) - age < _LEAST_TIME_LEFT:
        problem = f"{exists}. It has run for {age / timedelta(hours=1):.1f} of {hours:g} hours."
        raise BadInput.of("bad-flag", problem, "Give more --hours: they count from its last start.")
    user = request.user or instance.tags.get(inventory.USER, SYSTEMS[DEFAULT_SYSTEM].user)
    return SameInstance(kind, hours, instance.spot, user, launch, instance, key)


def size_warnings(plan: NewInstance, request: Request) -> list[str]:
    """Warns if gpurig chose a type with several GPUs, as it must for some cards."""
    if request.type or plan.type.gpus == 1:
        return []
    return [
        f"{plan.type.name} is the first on offer with the spec's cards, and all its "
        f"{plan.type.gpus} GPUs are billed. For a smaller one, give --type."
    ]


def describe_time_limit(hours: float, spot: bool) -> str:
    """Returns the text that tells the user when the instance stops, and what is billed."""
    if not hours:
        text = "It never stops itself, and is billed until you stop or remove it."
        return text + " As a Spot instance, AWS can terminate it, with its disk." * spot
    after = f"{hours:g} hour{'s' * (hours != 1)} after it starts"
    if spot:
        return (
            f"A Spot instance cannot stop: it terminates {after}, or sooner if AWS wants it back, "
            "and its disk is deleted."
        )
    return f"It stops itself {after}, and keeps its disk, which is billed until `aws-down`."
