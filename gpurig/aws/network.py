"""Where an instance can go: the zones that offer its type, and their subnets."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from gpurig.aws.account import Account
from gpurig.aws.errors import ignoring
from gpurig.aws.instance_types import instance_types
from gpurig.findings import BadInput


@dataclass(frozen=True, order=True)
class Subnet:
    zone: str
    id: str
    vpc: str
    gives_public_address: bool


def offered_zones(account: Account) -> dict[str, set[str]]:
    """For each GPU type that the region still has."""
    pages = account.ec2.get_paginator("describe_instance_type_offerings").paginate(
        LocationType="availability-zone",
        Filters=[{"Name": "instance-type", "Values": list(instance_types())}],
    )
    zones: dict[str, set[str]] = defaultdict(set)
    for offering in (it for page in pages for it in page["InstanceTypeOfferings"]):
        zones[offering["InstanceType"]].add(offering["Location"])
    return dict(zones)


def subnets(account: Account, given: str | None) -> list[Subnet]:
    """The given one, or else the default VPC's."""
    name, value = ("subnet-id", given) if given else ("default-for-az", "true")
    pages = account.ec2.get_paginator("describe_subnets").paginate(
        Filters=[{"Name": name, "Values": [value]}]
    )
    found = sorted(
        Subnet(it["AvailabilityZone"], it["SubnetId"], it["VpcId"], it["MapPublicIpOnLaunch"])
        for page in pages
        for it in page["Subnets"]
    )
    if found:
        return found
    if given:
        raise BadInput.of("aws-network", f"{account.region} has no {given}.", "Check --region.")
    raise BadInput.of(
        "aws-no-default-vpc",
        f"The account has no default VPC in {account.region}, or that has no default subnet.",
        f"Give --subnet, or run `aws ec2 create-default-vpc --region {account.region}`.",
    )


def require_group(account: Account, group_id: str, vpcs: Collection[str]) -> None:
    groups = []
    with ignoring("InvalidGroup.NotFound", "InvalidGroupId.Malformed"):
        groups = account.ec2.describe_security_groups(GroupIds=[group_id])["SecurityGroups"]
    if not groups:
        raise BadInput.of("aws-network", f"{account.region} has no {group_id}.", "Check --region.")
    if (vpc := groups[0].get("VpcId")) not in vpcs:
        problem = f"{group_id} belongs to {vpc}, and the subnet to {', '.join(vpcs)}."
        raise BadInput.of("aws-network", problem, f"Give a --subnet of {vpc}.")
