"""One region of an AWS account, reached as boto3's own settings say."""

import re
import shlex
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import boto3
import botocore.session
from botocore.config import Config

from gpurig.credentials import redact
from gpurig.findings import BadInput

if TYPE_CHECKING:
    from mypy_boto3_ec2 import EC2Client

NO_CAPACITY = "InsufficientInstanceCapacity"
# boto3's own three do not outlast a spell of throttling.
_ATTEMPTS = 6
_REGION_FOR_LISTING = "us-east-1"


@dataclass(frozen=True)
class Account:
    ec2: "EC2Client"
    region: str
    # The caller's ARN, which tells their launches from a colleague's.
    owner: str
    profile: str | None = None

    def command(self, task: str, name: str) -> str:
        """What to type to reach that launch again."""
        profile = ["--profile", self.profile] if self.profile else []
        return shlex.join(["gpurig", task, "--name", name, "--region", self.region, *profile])


def connect(region: str | None, profile: str | None) -> Account:
    settings = botocore.session.Session()
    session = boto3.Session(botocore_session=settings, region_name=region, profile_name=profile)
    try:
        attempts = settings.get_config_variable("max_attempts") or _ATTEMPTS
        config = Config(retries={"total_max_attempts": attempts}, connect_timeout=10)
        ec2, sts = session.client("ec2", config=config), session.client("sts", config=config)
    except ValueError as error:
        remedy = "Check --region, the AWS_ variables and ~/.aws/config."
        raise BadInput.of("aws-settings", redact(str(error)), remedy) from None
    ec2.meta.events.register_first("needs-retry.ec2.RunInstances", _leave_full_zone)
    # A role's session gets a new name each time, unless the profile sets one.
    owner = re.sub(r"/botocore-session-[0-9]+$", "", sts.get_caller_identity()["Arn"])
    return Account(ec2, ec2.meta.region_name, owner, profile)


def enabled_regions(profile: str | None) -> list[str]:
    home = boto3.Session(profile_name=profile).region_name or _REGION_FOR_LISTING
    return sorted(
        it["RegionName"] for it in connect(home, profile).ec2.describe_regions()["Regions"]
    )


def _leave_full_zone(response: Any, **_: Any) -> Any:
    """It comes as HTTP 500, which boto3 would retry, when the next zone is the better bet."""
    full = response and response[1].get("Error", {}).get("Code") == NO_CAPACITY
    return False if full else None
