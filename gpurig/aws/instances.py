"""Launches or starts an instance, and waits until it runs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from botocore.exceptions import ClientError

from gpurig.aws import inventory
from gpurig.aws.client import (
    NO_CAPACITY,
    Account,
    attempts,
    code_of,
    ignoring,
    message_of,
    retry_on,
)
from gpurig.aws.images import Ami
from gpurig.aws.instance_types import InstanceType
from gpurig.aws.inventory import ENDING, Instance, Launch, instance_from
from gpurig.aws.network import Subnet
from gpurig.aws.state import Attempt
from gpurig.aws.stop_timer import arming_script
from gpurig.findings import ToolFailed
from gpurig.progress import Progress

if TYPE_CHECKING:
    from mypy_boto3_ec2.literals import ResourceTypeType
    from mypy_boto3_ec2.type_defs import RunInstancesRequestTypeDef

NOT_VISIBLE = "InvalidInstanceID.NotFound"
# How long to wait for a change of state. Bare-metal instances can take this long.
CHANGE_SECONDS = 1200
_PARTS_NOT_VISIBLE = (
    "InvalidGroup.NotFound",
    "InvalidSecurityGroupID.NotFound",
    "InvalidKeyPair.NotFound",
)
_ZONE_IS_FULL = (
    NO_CAPACITY,
    "Unsupported",
    "InsufficientFreeAddressesInSubnet",
    "SpotMaxPriceTooLow",
)
_OVER_QUOTA = ("VcpuLimitExceeded", "InstanceLimitExceeded", "MaxSpotInstanceCountExceeded")
# Each quota's name and code, by the type's first letter and whether the instance is Spot.
_QUOTAS = {
    ("p", False): ("Running On-Demand P instances", "L-417A185B"),
    ("g", False): ("Running On-Demand G and VT instances", "L-DB2E81BA"),
    ("p", True): ("All P Spot Instance Requests", "L-7212CCBC"),
    ("g", True): ("All G and VT Spot Instance Requests", "L-3819A6DF"),
}


@dataclass(frozen=True, kw_only=True)
class Order:
    """The settings of the instance to launch."""

    type: InstanceType
    ami: Ami
    user: str
    disk_gib: int
    hours: float
    spot: bool
    subnets: Sequence[Subnet]
    public_ip: bool
    group: str
    key_name: str


def run_instance(
    account: Account, launch: Launch, order: Order, attempt: Attempt, progress: Progress
) -> Instance:
    """Launches the instance in the first zone that has capacity, without waiting for it."""
    if attempt.subnet and attempt.subnet not in (it.id for it in order.subnets):
        raise _other_settings()
    zone_errors = []
    # A subnet with an unanswered request comes first, since repeating that request returns the
    # instance that it may have launched instead of launching another.
    for subnet in sorted(order.subnets, key=lambda it: it.id != attempt.subnet):
        attempt.note(subnet.id)
        run = partial(account.ec2.run_instances, **_request(launch, order, subnet))
        try:
            return instance_from(retry_on(run, *_PARTS_NOT_VISIBLE)["Instances"][0])
        except ClientError as error:
            if _launched_nothing(error):
                attempt.settle()
            if code_of(error) not in _ZONE_IS_FULL:
                raise _with_remedy(error, account, order.type, order.spot) from None
            progress.say(f"  {subnet.zone} has no room for it")
            zone_errors.append(f"{subnet.zone}: {code_of(error)}: {message_of(error)}")
    raise _no_capacity(order.type, zone_errors)


def start_instance(account: Account, instance: Instance, kind: InstanceType) -> None:
    """Starts a stopped instance, after waiting for it to finish stopping."""
    wait_for(account, instance.id, "stopped", ENDING)
    try:
        account.ec2.start_instances(InstanceIds=[instance.id])
    except ClientError as error:
        if code_of(error) == NO_CAPACITY:
            raise _no_capacity(kind, [f"{instance.zone}: {message_of(error)}"]) from None
        raise _with_remedy(error, account, kind, instance.spot) from None


def describe(account: Account, instance_id: str) -> Instance | None:
    """Returns the instance, or None if EC2 does not show it yet or has forgotten it."""
    with ignoring(NOT_VISIBLE):
        for group in account.ec2.describe_instances(InstanceIds=[instance_id])["Reservations"]:
            return instance_from(group["Instances"][0])
    return None


def wait_for(account: Account, instance_id: str, state: str, hopeless: Sequence[str]) -> Instance:
    """Returns the instance once it is in `state`. Fails at once on a state in `hopeless`."""
    seen = None
    for _ in attempts(CHANGE_SECONDS):
        seen = describe(account, instance_id)
        if seen and seen.state == state:
            return seen
        if seen and seen.state in hopeless:
            break
    found = f"{seen.state}, not {state}. {seen.why}".strip() if seen else "still not visible."
    raise ToolFailed.of(
        "aws-instance-failed", f"{instance_id} is {found}", "Run the command again."
    )


def record_hours(account: Account, instance: Instance, hours: float) -> Instance:
    """Writes the time limit into the instance's tags, and returns the updated instance."""
    tag, value = inventory.HOURS, _hours_tag(hours)
    account.ec2.create_tags(Resources=[instance.id], Tags=[{"Key": tag, "Value": value}])
    return replace(instance, tags={**instance.tags, tag: value})


def _hours_tag(hours: float) -> str:
    return f"{hours:.8g}"


def _request(launch: Launch, order: Order, subnet: Subnet) -> "RunInstancesRequestTypeDef":
    """Builds the RunInstances request from its arguments alone, so that a repeat is identical."""
    kinds: list[ResourceTypeType] = ["instance", "volume", "network-interface"]
    facts = {
        inventory.HOURS: _hours_tag(order.hours),
        inventory.SYSTEM: order.ami.system,
        inventory.DISK: str(order.disk_gib),
        inventory.USER: order.user,
        inventory.AMI_NAME: order.ami.name,
    }
    request: RunInstancesRequestTypeDef = {
        "ClientToken": f"{launch.id}-{subnet.id}",
        "MinCount": 1,
        "MaxCount": 1,
        "InstanceType": cast(Any, order.type.name),
        "ImageId": order.ami.id,
        "KeyName": order.key_name,
        "BlockDeviceMappings": [
            {"DeviceName": device, "Ebs": {"Encrypted": True, "DeleteOnTermination": True}}
            for device in (order.ami.root_device, *order.ami.other_devices)
        ],
        "MetadataOptions": {"HttpTokens": "required", "HttpEndpoint": "enabled"},
        "InstanceInitiatedShutdownBehavior": "terminate" if order.spot else "stop",
    }
    request["BlockDeviceMappings"][0]["Ebs"] |= {"VolumeSize": order.disk_gib, "VolumeType": "gp3"}
    if order.public_ip and not subnet.gives_public_address:
        request["NetworkInterfaces"] = [
            {
                "DeviceIndex": 0,
                "SubnetId": subnet.id,
                "Groups": [order.group],
                "AssociatePublicIpAddress": True,
                "DeleteOnTermination": True,
            }
        ]
    else:
        request["SubnetId"], request["SecurityGroupIds"] = subnet.id, [order.group]
    if order.hours:
        request["UserData"] = arming_script(order.hours)
    if order.spot:
        kinds.append("spot-instances-request")
        request["InstanceMarketOptions"] = {
            "MarketType": "spot",
            "SpotOptions": {
                "SpotInstanceType": "one-time",
                "InstanceInterruptionBehavior": "terminate",
            },
        }
    request["TagSpecifications"] = launch.tagging(*kinds, more=facts)
    return request


def _launched_nothing(error: ClientError) -> bool:
    """Returns whether this error proves that no instance was launched.

    A server error does not prove it. Nor does the refusal of a retry, since the first request may
    have succeeded.
    """
    code, reply = code_of(error), error.response.get("ResponseMetadata", {})
    if code in _ZONE_IS_FULL + _OVER_QUOTA:
        return True
    refused_at_once = reply.get("HTTPStatusCode", 400) < 500 and not reply.get("RetryAttempts")
    return refused_at_once and code != "IdempotentParameterMismatch"


def _with_remedy(error: ClientError, account: Account, kind: InstanceType, spot: bool) -> Exception:
    """Returns an error with a remedy for a quota or a mismatched repeat, or else the same one."""
    if code_of(error) == "IdempotentParameterMismatch":
        return _other_settings()
    if code_of(error) not in _OVER_QUOTA:
        return error
    quota, code = _QUOTAS[kind.name[0], spot]
    # A request names the new total, and not the increase.
    limit = re.search(r"vCPU limit of ([0-9]+)", message_of(error))
    total = int(limit[1]) + kind.vcpus if limit else "TOTAL"
    advice = "" if limit else f" TOTAL is the present quota plus {kind.vcpus}."
    return ToolFailed.of(
        "aws-quota",
        f'{kind.name} needs {kind.vcpus} vCPUs of the quota "{quota}" ({code}) in '
        f"{account.region}, which is 0 in a new account. AWS said: {message_of(error)}",
        "Raise it by that many, which can take days: `aws service-quotas "
        f"request-service-quota-increase --region {account.region} --service-code ec2 "
        f"--quota-code {code} --desired-value {total}`.{advice}",
    )


def _other_settings() -> ToolFailed:
    problem = "An `aws-up` that was killed had asked for this instance with other settings."
    return ToolFailed.of("aws-instance-failed", problem, "Run the command again.")


def _no_capacity(kind: InstanceType, zone_errors: Sequence[str]) -> ToolFailed:
    problem = "\n".join([f"AWS has no {kind.name} free.", *zone_errors])
    return ToolFailed.of("aws-capacity", problem, "Try later, or another --region or --type.")
