"""Connects to AWS, retries calls, and turns boto3's errors into findings."""

import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from time import monotonic, sleep
from typing import TYPE_CHECKING, Any, TypeVar

import boto3
import botocore.session
from botocore import exceptions as boto
from botocore.config import Config
from botocore.exceptions import ClientError

from gpurig.credentials import redact
from gpurig.findings import BadInput, GpurigError, ToolFailed

if TYPE_CHECKING:
    from mypy_boto3_ec2 import EC2Client

NO_CAPACITY = "InsufficientInstanceCapacity"
# boto3's default of three attempts is too few to outlast throttling.
_ATTEMPTS = 6
_REGION_FOR_LISTING = "us-east-1"

_EXPIRED = ("ExpiredToken", "ExpiredTokenException", "RequestExpired")
_REJECTED = (
    "AuthFailure",
    "InvalidClientTokenId",
    "SignatureDoesNotMatch",
    "UnrecognizedClientException",
)
_DENIED = ("UnauthorizedOperation", "AccessDenied", "AccessDeniedException")
_THROTTLED = ("RequestLimitExceeded", "Throttling", "ThrottlingException")
_RENEW = "Renew them, as with `aws login` or `aws sso login`, and check this machine's clock."
_CONFIGURE = "Run `aws configure` or `aws sso login`, or give --profile."

# How long a new resource may take to appear in EC2's replies.
VISIBLE_SECONDS = 120
_LONGEST_PAUSE_SECONDS = 10

_Reply = TypeVar("_Reply")


@dataclass(frozen=True)
class Account:
    """A connection to one region of an AWS account."""

    ec2: "EC2Client"
    region: str
    # The caller's ARN, which tells their launches from a colleague's.
    owner: str
    profile: str | None = None

    def command(self, task: str, name: str) -> str:
        """Returns the gpurig command line that runs `task` on the launch of this name."""
        profile = ["--profile", self.profile] if self.profile else []
        return shlex.join(["gpurig", task, "--name", name, "--region", self.region, *profile])


def connect(region: str | None, profile: str | None) -> Account:
    """Connects with boto3's usual settings, which also supply a missing region or profile."""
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
    # boto3 names each session of a role anew, so that part of the ARN does not identify the caller.
    owner = re.sub(r"/botocore-session-[0-9]+$", "", sts.get_caller_identity()["Arn"])
    return Account(ec2, ec2.meta.region_name, owner, profile)


def enabled_regions(profile: str | None) -> list[str]:
    home = boto3.Session(profile_name=profile).region_name or _REGION_FOR_LISTING
    return sorted(
        it["RegionName"] for it in connect(home, profile).ec2.describe_regions()["Regions"]
    )


def _leave_full_zone(response: Any, **_: Any) -> Any:
    """Stops boto3 from retrying a launch in a full zone, so that the next zone is tried.

    EC2 reports a lack of capacity as HTTP 500, which boto3 takes for a passing fault.
    """
    full = response and response[1].get("Error", {}).get("Code") == NO_CAPACITY
    return False if full else None


def code_of(error: boto.ClientError) -> str:
    return error.response.get("Error", {}).get("Code", "")


def message_of(error: boto.ClientError) -> str:
    # The encoded message is a page of base64, which only an administrator can decode.
    detail = error.response.get("Error", {}).get("Message") or "no reason given"
    return detail.partition("Encoded authorization failure message")[0].strip()


@contextmanager
def ignoring(*codes: str) -> Iterator[None]:
    """Suppresses AWS errors that have one of these codes."""
    try:
        yield
    except boto.ClientError as error:
        if code_of(error) not in codes:
            raise


@contextmanager
def translate_errors() -> Iterator[None]:
    """Raises any error of boto3's as a GpurigError with a finding."""
    try:
        yield
    except boto.ClientError as error:
        raise _from_client_error(error) from None
    except boto.BotoCoreError as error:
        raise _from_core_error(error) from None


def _from_client_error(error: boto.ClientError) -> GpurigError:
    code = code_of(error)
    detail = f"{code} from {error.operation_name}: {message_of(error)}"
    if code in _EXPIRED:
        return ToolFailed.of(
            "aws-credentials", f"The AWS credentials have expired. {detail}", _RENEW
        )
    if code in _REJECTED:
        remedy = f"{_CONFIGURE} A region that the account has not enabled gives this too."
        return ToolFailed.of("aws-credentials", f"AWS rejects the credentials. {detail}", remedy)
    if code in _DENIED:
        remedy = f"Have {error.operation_name} allowed. docs/hosts.md gives the whole policy."
        return ToolFailed.of("aws-denied", f"These credentials lack a permission. {detail}", remedy)
    if code in _THROTTLED:
        remedy = "Try again in a few minutes, or raise AWS_MAX_ATTEMPTS."
        return ToolFailed.of("aws-throttled", f"AWS throttled every attempt. {detail}", remedy)
    return ToolFailed.of("aws-failed", detail, "Mend that, and run the command again.")


def _from_core_error(error: boto.BotoCoreError) -> GpurigError:
    detail = redact(str(error)).rstrip(".") + "."
    match error:
        case boto.NoRegionError():
            remedy = "Give --region, as in us-east-1, or set AWS_DEFAULT_REGION."
            return BadInput.of("aws-settings", "No AWS region is set.", remedy)
        case boto.ProfileNotFound() | boto.ConfigParseError() | boto.InvalidRegionError():
            return BadInput.of(
                "aws-settings", detail, "Check --profile, --region and ~/.aws/config."
            )
        case boto.SSOError() | boto.TokenRetrievalError() | boto.LoginError():
            return ToolFailed.of("aws-credentials", detail, _RENEW)
        case (
            boto.NoCredentialsError()
            | boto.PartialCredentialsError()
            | boto.CredentialRetrievalError()
        ):
            return ToolFailed.of("aws-credentials", detail, _CONFIGURE)
        case boto.ConnectionError() | boto.HTTPClientError():
            remedy = "Check the network, the region's name and AWS_ENDPOINT_URL."
            return ToolFailed.of("aws-unreachable", detail, remedy)
    return ToolFailed.of("aws-failed", detail, "Mend that, and run the command again.")


def attempts(seconds: float) -> Iterator[None]:
    """Yields at once, and then after each of a series of growing pauses until the time is up.

    EC2 is eventually consistent, and this is how AWS advises waiting for a change to show.
    """
    deadline, pause = monotonic() + seconds, 1
    yield
    while monotonic() < deadline:
        sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
        yield


def retry_on(call: Callable[[], _Reply], *passing: str) -> _Reply:
    """Returns the call's reply, retrying for VISIBLE_SECONDS while it fails with these codes."""
    for _ in attempts(VISIBLE_SECONDS):
        try:
            return call()
        except ClientError as error:
            if code_of(error) not in passing:
                raise
    return call()
