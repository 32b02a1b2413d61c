"""Tags the AWS resources that gpurig makes, and finds them again by those tags."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from gpurig.aws.client import Account, connect, enabled_regions, translate_errors
from gpurig.aws.request import read_hours
from gpurig.aws.state import launch_folder, regions_in_use
from gpurig.findings import BadInput, Finding, GpurigError, ToolFailed

if TYPE_CHECKING:
    from mypy_boto3_ec2.literals import ResourceTypeType
    from mypy_boto3_ec2.type_defs import (
        FilterTypeDef,
        InstanceTypeDef,
        TagSpecificationTypeDef,
        TagTypeDef,
    )

FORMAT = "1"
LAUNCH, NAME, OWNER = "gpurig:launch", "gpurig:name", "gpurig:owner"
HOURS, DISK, USER = "gpurig:hours", "gpurig:disk-gib", "gpurig:user"
SYSTEM, AMI_NAME = "gpurig:system", "gpurig:ami-name"
HOST_KEY = "gpurig:host-key"
ENDING = ("shutting-down", "terminated")

EVERY_REGION = "all"


@dataclass(frozen=True)
class Instance:
    id: str
    type: str
    state: str
    why: str  # EC2's reason for the last change of state.
    zone: str
    subnet: str | None
    groups: tuple[str, ...]
    key_name: str | None
    address: str | None
    ami: str
    spot: bool
    made: datetime
    started: datetime  # The time of the last start. A reboot does not change it.
    tags: Mapping[str, str]

    @property
    def hours(self) -> float | None:
        """The time limit, where 0 means none, or None if its tag is missing or invalid."""
        try:
            return read_hours(self.tags.get(HOURS))
        except BadInput:
            return None

    @property
    def stops_at(self) -> datetime | None:
        if not self.hours or self.state not in ("pending", "running"):
            return None
        return self.started + timedelta(hours=self.hours)


@dataclass
class Launch:
    """The AWS resources that one `aws-up` made."""

    id: str
    name: str
    owner: str
    instances: list[Instance] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)
    key_pairs: list[str] = field(default_factory=list)

    @property
    def alias(self) -> str:
        """The launch's host name in ssh's config, and its Name tag in AWS's console."""
        return f"gpurig-{self.name}"

    @property
    def label(self) -> str:
        """The name of its security group and of its key pair."""
        return f"{self.alias}-{self.id}"

    @property
    def parts(self) -> list[str]:
        """The IDs of its instances and security groups, and the names of its key pairs."""
        return [*(it.id for it in self.instances), *self.groups, *self.key_pairs]

    def tagging(
        self, *kinds: "ResourceTypeType", more: Mapping[str, str] | None = None
    ) -> list["TagSpecificationTypeDef"]:
        """Returns the TagSpecifications that mark new resources of these kinds as the launch's."""
        tags = {"Name": self.alias, "gpurig:format": FORMAT}
        tags |= {LAUNCH: self.id, NAME: self.name, OWNER: self.owner, **(more or {})}
        listed: list[TagTypeDef] = [{"Key": key, "Value": value} for key, value in tags.items()]
        return [{"ResourceType": kind, "Tags": listed} for kind in kinds]


def launches(account: Account, only: str | None = None) -> list[Launch]:
    """Returns every user's launches in the region, or just the one whose ID is `only`.

    Tags alone are not proof, because copies such as "Launch more like this" makes inherit them. So
    an instance must also have the launch's client token, and a group or key pair must have its
    label.
    """
    ec2, found = account.ec2, dict[str, Launch]()

    def launch_of(listed: Sequence["TagTypeDef"]) -> Launch:
        tags = _tags(listed)
        first = Launch(tags[LAUNCH], tags.get(NAME, tags[LAUNCH]), tags.get(OWNER, ""))
        return found.setdefault(first.id, first)

    for page in ec2.get_paginator("describe_instances").paginate(Filters=_tagged(only)):
        for reply in (it for group in page["Reservations"] for it in group["Instances"]):
            launch, token = launch_of(reply["Tags"]), reply.get("ClientToken", "")
            if token.startswith(f"{launch.id}-") and reply["State"]["Name"] != "terminated":
                launch.instances.append(instance_from(reply))
    for groups in ec2.get_paginator("describe_security_groups").paginate(Filters=_tagged(only)):
        for group in groups["SecurityGroups"]:
            if (launch := launch_of(group["Tags"])).label == group["GroupName"]:
                launch.groups.append(group["GroupId"])
    for pair in ec2.describe_key_pairs(Filters=_tagged(only))["KeyPairs"]:
        if (launch := launch_of(pair["Tags"])).label == pair["KeyName"]:
            launch.key_pairs.append(pair["KeyName"])
    return sorted((it for it in found.values() if it.parts), key=lambda it: (it.name, it.id))


def stray_disks(account: Account) -> list[str]:
    """Returns the IDs of gpurig's disks that someone detached, or set to outlive their instance."""
    filters: list[FilterTypeDef] = [*_tagged(None), {"Name": "status", "Values": ["available"]}]
    pages = account.ec2.get_paginator("describe_volumes").paginate(Filters=filters)
    return [volume["VolumeId"] for page in pages for volume in page["Volumes"]]


def instance_from(reply: "InstanceTypeDef") -> Instance:
    interfaces = reply.get("NetworkInterfaces", [])
    attached = [
        it["Attachment"]["AttachTime"] for it in interfaces if "AttachTime" in it["Attachment"]
    ]
    return Instance(
        id=reply["InstanceId"],
        type=reply["InstanceType"],
        state=reply["State"]["Name"],
        why=reply.get("StateReason", {}).get("Message", ""),
        zone=reply["Placement"]["AvailabilityZone"],
        subnet=reply.get("SubnetId"),
        groups=tuple(it["GroupId"] for it in reply.get("SecurityGroups", [])),
        key_name=reply.get("KeyName"),
        address=reply.get("PublicIpAddress") or reply.get("PrivateIpAddress"),
        ami=reply["ImageId"],
        spot=reply.get("InstanceLifecycle") == "spot",
        made=min([reply["LaunchTime"], *attached]),
        started=reply["LaunchTime"],
        tags=_tags(reply.get("Tags", [])),
    )


def _tags(listed: Sequence["TagTypeDef"]) -> dict[str, str]:
    return {tag["Key"]: tag.get("Value", "") for tag in listed}


def _tagged(launch_id: str | None) -> list["FilterTypeDef"]:
    if launch_id:
        return [{"Name": f"tag:{LAUNCH}", "Values": [launch_id]}]
    return [{"Name": "tag-key", "Values": [LAUNCH]}]


@dataclass(frozen=True)
class Found:
    """A launch, with the connection to the region in which it was found."""

    account: Account
    launch: Launch

    @property
    def is_callers(self) -> bool:
        """The end of a role's ARN can change with each login, but this machine's keys stay."""
        owners = {self.launch.owner, self.account.owner}
        roles = {re.sub(r"(:assumed-role/[^/]+)/.*", r"\1", it) for it in owners}
        has_keys = launch_folder(self.account.region, self.launch.id).is_dir()
        return len(roles if has_keys else owners) == 1

    def goes_by(self, name: str) -> bool:
        """Matches any user's launch by instance ID, but only the caller's launches by name."""
        if any(name == it.id for it in self.launch.instances):
            return True
        return self.is_callers and name in (self.launch.name, self.launch.alias)


@dataclass
class Survey:
    """The regions that were searched, the launches in them, and any warnings."""

    regions: list[str] = field(default_factory=list)
    found: list[Found] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


def survey(region: str | None, profile: str | None) -> Survey:
    """Searches one region for launches, or every enabled region if `region` is "all"."""
    result = Survey()
    with translate_errors():
        if region != EVERY_REGION:
            _search(result, connect(region, profile))
        else:
            _search_every_region(result, profile)
    if elsewhere := [it for it in regions_in_use() if it not in result.regions]:
        problem = f"This machine also holds the keys of launches in {', '.join(elsewhere)}."
        result.findings.append(Finding("aws-elsewhere", "note", problem, "Give --region all."))
    return result


def _search_every_region(result: Survey, profile: str | None) -> None:
    """Searches each region, and only warns of one that fails: organisations often forbid most."""
    for region in enabled_regions(profile):
        try:
            with translate_errors():
                _search(result, connect(region, profile))
        except GpurigError as error:
            [failure] = error.findings
            problem = f"{region} was not searched. {failure.problem}"
            result.findings.append(Finding(failure.code, "warning", problem, failure.remedy))
    if not result.regions:
        raise ToolFailed(*(replace(it, severity="error") for it in result.findings[:1]))


def _search(result: Survey, account: Account) -> None:
    result.found += [Found(account, launch) for launch in launches(account)]
    for disk in stray_disks(account):
        problem = f"{disk} has gpurig's tags and no instance, and is billed. Someone kept it."
        command = f"aws ec2 delete-volume --region {account.region} --volume-id {disk}"
        remedy = f"If its data can go, run `{command}`."
        result.findings.append(Finding("aws-stray-disk", "warning", problem, remedy))
    result.regions.append(account.region)


def select_launches(seen: Survey, names: Sequence[str], everyone: bool) -> list[Found]:
    """Returns the named launches or, without names, all of the caller's or of everyone."""
    if unknown := [name for name in names if not any(it.goes_by(name) for it in seen.found)]:
        problem = f"You have nothing named {unknown[0][:100]!r} in {', '.join(seen.regions)}."
        remedy = "See `gpurig aws-list --region all`. Name someone else's instance by its ID."
        raise BadInput.of("aws-not-found", problem, remedy)
    if names:
        return [it for it in seen.found if any(map(it.goes_by, names))]
    return [it for it in seen.found if everyone or it.is_callers]
