"""Turns boto3's errors into findings."""

from collections.abc import Iterator
from contextlib import contextmanager

from botocore import exceptions as boto

from gpurig.credentials import redact
from gpurig.findings import BadInput, GpurigError, ToolFailed

_EXPIRED = ("ExpiredToken", "ExpiredTokenException", "RequestExpired")
_REJECTED = (
    "AuthFailure",
    "InvalidClientTokenId",
    "SignatureDoesNotMatch",
    "UnrecognizedClientException",
)
_DENIED = ("UnauthorizedOperation", "AccessDenied", "AccessDeniedException")
_THROTTLED = ("RequestLimitExceeded", "Throttling", "ThrottlingException")
_RENEW = "Renew them, as with `aws sso login`, and check this machine's clock."
_CONFIGURE = "Run `aws configure` or `aws sso login`, or give --profile."


def code_of(error: boto.ClientError) -> str:
    return error.response.get("Error", {}).get("Code", "")


def message_of(error: boto.ClientError) -> str:
    # What follows is a page of base64, which only an administrator can decode.
    said = error.response.get("Error", {}).get("Message") or "no reason given"
    return said.partition("Encoded authorization failure message")[0].strip()


@contextmanager
def ignoring(*codes: str) -> Iterator[None]:
    try:
        yield
    except boto.ClientError as error:
        if code_of(error) not in codes:
            raise


@contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except boto.ClientError as error:
        raise _refusal(error) from None
    except boto.BotoCoreError as error:
        raise _failure(error) from None


def _refusal(error: boto.ClientError) -> GpurigError:
    code = code_of(error)
    said = f"{code} from {error.operation_name}: {message_of(error)}"
    if code in _EXPIRED:
        return ToolFailed.of("aws-credentials", f"The AWS credentials have expired. {said}", _RENEW)
    if code in _REJECTED:
        remedy = f"{_CONFIGURE} A region that the account has not enabled gives this too."
        return ToolFailed.of("aws-credentials", f"AWS rejects the credentials. {said}", remedy)
    if code in _DENIED:
        remedy = f"Have {error.operation_name} allowed. docs/aws.md gives the whole policy."
        return ToolFailed.of("aws-denied", f"These credentials lack a permission. {said}", remedy)
    if code in _THROTTLED:
        remedy = "Try again in a few minutes, or raise AWS_MAX_ATTEMPTS."
        return ToolFailed.of("aws-throttled", f"AWS throttled every attempt. {said}", remedy)
    return ToolFailed.of("aws-failed", said, "Mend that, and run the command again.")


def _failure(error: boto.BotoCoreError) -> GpurigError:
    said = redact(str(error)).rstrip(".") + "."
    match error:
        case boto.NoRegionError():
            remedy = "Give --region, as in us-east-1, or set AWS_DEFAULT_REGION."
            return BadInput.of("aws-settings", "No AWS region is set.", remedy)
        case boto.ProfileNotFound() | boto.ConfigParseError() | boto.InvalidRegionError():
            return BadInput.of("aws-settings", said, "Check --profile, --region and ~/.aws/config.")
        case boto.SSOError() | boto.TokenRetrievalError():
            return ToolFailed.of("aws-credentials", said, _RENEW)
        case (
            boto.NoCredentialsError()
            | boto.PartialCredentialsError()
            | boto.CredentialRetrievalError()
        ):
            return ToolFailed.of("aws-credentials", said, _CONFIGURE)
        case boto.ConnectionError() | boto.HTTPClientError():
            remedy = "Check the network, the region's name and AWS_ENDPOINT_URL."
            return ToolFailed.of("aws-unreachable", said, remedy)
    return ToolFailed.of("aws-failed", said, "Mend that, and run the command again.")
