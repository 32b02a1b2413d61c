"""The tags that mark what gpurig made, and finding it again by them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from gpurig.aws.account import Account
from gpurig.aws.request import read_hours
from gpurig.findings import BadInput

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
ENDING = ("shutting-down", "terminated")


@dataclass(frozen=True)
class Instance:
    id: str
    type: str
    state: str
    why: str
    zone: str
    subnet: str | None
    groups: tuple[str, ...]
    key_name: str | None
    address: str | None
    ami: str
    spot: bool
    made: datetime
    started: datetime  # Moves with each start, but not with a reboot.
    tags: Mapping[str, str]

    @property
    def hours(self) -> float | None:
        """None if someone spoilt the tag."""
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
    """All that one `aws-up` made."""

    id: str
    name: str
    owner: str
    instances: list[Instance] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)
    key_pairs: list[str] = field(default_factory=list)

    @property
    def alias(self) -> str:
        """What ssh and AWS's console call it."""
        return f"gpurig-{self.name}"

    @property
    def label(self) -> str:
        """The name of its security group and of its key pair."""
        return f"{self.alias}-{self.id}"

    @property
    def parts(self) -> list[str]:
        return [*(it.id for it in self.instances), *self.groups, *self.key_pairs]

    def tagging(
        self, *kinds: "ResourceTypeType", more: Mapping[str, str] | None = None
    ) -> list["TagSpecificationTypeDef"]:
        tags = {"Name": self.alias, "gpurig:format": FORMAT}
        tags |= {LAUNCH: self.id, NAME: self.name, OWNER: self.owner, **(more or {})}
        listed: list[TagTypeDef] = [{"Key": key, "Value": value} for key, value in tags.items()]
        return [{"ResourceType": kind, "Tags": listed} for kind in kinds]


def launches(account: Account, only: str | None = None) -> list[Launch]:
    """Everyone's, or only the one with that ID.

    Copies, such as "Launch more like this" makes, inherit the tags. So an instance must also have
    the launch's client token, and a group or key pair its label.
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
    """Disks that someone detached, or told to outlive their instance."""
    filters: list[FilterTypeDef] = [*_tagged(None), {"Name": "status", "Values": ["available"]}]
    pages = account.ec2.get_paginator("describe_volumes").paginate(Filters=filters)
    return [volume["VolumeId"] for page in pages for volume in page["Volumes"]]


def instance_from(reply: "InstanceTypeDef") -> Instance:
    cards = reply.get("NetworkInterfaces", [])
    attached = [it["Attachment"]["AttachTime"] for it in cards if "AttachTime" in it["Attachment"]]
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
