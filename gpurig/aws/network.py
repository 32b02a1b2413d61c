"""Finds the zones and subnets for an instance, and manages the security group that lets SSH in."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from ipaddress import IPv4Address
from typing import TYPE_CHECKING

from gpurig.aws.client import VISIBLE_SECONDS, Account, attempts, ignoring, retry_on
from gpurig.aws.instance_types import instance_types
from gpurig.aws.inventory import Launch
from gpurig.credentials import redact
from gpurig.findings import BadInput, ToolFailed
from gpurig.store.cache import scratch
from gpurig.store.http import FetchError, fetch

if TYPE_CHECKING:
    from mypy_boto3_ec2.type_defs import IpPermissionTypeDef, IpRangeTypeDef

# The descriptions of gpurig's rules. A rule with another description is the user's, and stays.
LOOKED_UP, GIVEN = "gpurig: address of the caller", "gpurig: given with --ssh-from"
_ADDRESS_SERVICE = "https://checkip.amazonaws.com"
_SSH_PORT = 22


@dataclass(frozen=True, order=True)
class Subnet:
    zone: str
    id: str
    vpc: str
    gives_public_address: bool


def offered_zones(account: Account) -> dict[str, set[str]]:
    """Returns the availability zones of each GPU instance type that the region offers."""
    pages = account.ec2.get_paginator("describe_instance_type_offerings").paginate(
        LocationType="availability-zone",
        Filters=[{"Name": "instance-type", "Values": list(instance_types())}],
    )
    zones: dict[str, set[str]] = defaultdict(set)
    for offering in (it for page in pages for it in page["InstanceTypeOfferings"]):
        zones[offering["InstanceType"]].add(offering["Location"])
    return dict(zones)


def subnets(account: Account, given: str | None) -> list[Subnet]:
    """Returns the subnet with the given ID, or else the default VPC's subnets."""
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
    """Raises BadInput unless the security group exists in one of these VPCs."""
    groups = []
    with ignoring("InvalidGroup.NotFound", "InvalidGroupId.Malformed"):
        groups = account.ec2.describe_security_groups(GroupIds=[group_id])["SecurityGroups"]
    if not groups:
        raise BadInput.of("aws-network", f"{account.region} has no {group_id}.", "Check --region.")
    if (vpc := groups[0].get("VpcId")) not in vpcs:
        problem = f"{group_id} belongs to {vpc}, and the subnet to {', '.join(vpcs)}."
        raise BadInput.of("aws-network", problem, f"Give a --subnet of {vpc}.")


def public_address() -> str:
    """Returns this machine's IPv4 address as the internet sees it, as a /32 range."""
    url = os.environ.get("GPURIG_ADDRESS_URL") or _ADDRESS_SERVICE
    with scratch() as folder:
        try:
            fetch(url, folder / "address", most_bytes=100)
            return f"{IPv4Address((folder / 'address').read_text().strip())}/32"
        except (FetchError, ValueError) as error:
            reason = error if isinstance(error, FetchError) else "it gave no IPv4 address"
            problem = f"Could not learn this machine's address from {redact(url)}: {reason}."
            remedy = "Give it with --ssh-from."
            raise ToolFailed.of("own-address-unknown", problem, remedy) from None


def make_group(account: Account, launch: Launch, vpc: str) -> str:
    """Creates the launch's security group, and returns its ID once EC2 shows it."""
    with ignoring("InvalidGroup.Duplicate"):  # An earlier attempt already made it.
        account.ec2.create_security_group(
            GroupName=launch.label,
            Description="SSH to an instance of gpurig",
            VpcId=vpc,
            TagSpecifications=launch.tagging("security-group"),
        )
    for _ in attempts(VISIBLE_SECONDS):
        reply = account.ec2.describe_security_groups(
            Filters=[
                {"Name": "group-name", "Values": [launch.label]},
                {"Name": "vpc-id", "Values": [vpc]},
            ]
        )
        if reply["SecurityGroups"]:
            return reply["SecurityGroups"][0]["GroupId"]
    problem = f"AWS made the security group {launch.label}, but does not show it."
    raise ToolFailed.of("aws-failed", problem, "Run the command again.")


def ssh_rules(account: Account, group: str) -> dict[str, str]:
    """Returns each address range that SSH is open to, with its rule's description."""
    reply = retry_on(
        lambda: account.ec2.describe_security_groups(GroupIds=[group]), "InvalidGroup.NotFound"
    )
    return {
        it["CidrIp"]: it.get("Description", "")
        for rule in reply["SecurityGroups"][0].get("IpPermissions", [])
        if (rule["IpProtocol"], rule.get("FromPort"), rule.get("ToPort"))
        == ("tcp", _SSH_PORT, _SSH_PORT)
        for it in rule.get("IpRanges", [])
    }


def open_ssh(account: Account, group: str, wanted: Mapping[str, str]) -> None:
    """Replaces gpurig's SSH rules with `wanted`, which maps ranges to descriptions."""
    ec2, present = account.ec2, ssh_rules(account, group)
    stale = [
        it for it, why in present.items() if why in (LOOKED_UP, GIVEN) and wanted.get(it) != why
    ]
    if stale:
        with ignoring("InvalidPermission.NotFound"):
            rules = _rules({"CidrIp": it, "Description": present[it]} for it in stale)
            ec2.revoke_security_group_ingress(GroupId=group, IpPermissions=rules)
    if missing := [it for it in wanted if it in stale or it not in present]:
        rules = _rules({"CidrIp": it, "Description": wanted[it]} for it in missing)
        with ignoring("InvalidPermission.Duplicate"):
            retry_on(
                lambda: ec2.authorize_security_group_ingress(GroupId=group, IpPermissions=rules),
                "InvalidGroup.NotFound",
            )


def _rules(ranges: Iterable["IpRangeTypeDef"]) -> list["IpPermissionTypeDef"]:
    return [
        {"IpProtocol": "tcp", "FromPort": _SSH_PORT, "ToPort": _SSH_PORT, "IpRanges": list(ranges)}
    ]
