"""EC2 is eventually consistent, and AWS's advice is to ask again after growing pauses."""

from collections.abc import Callable, Iterator
from time import monotonic, sleep
from typing import TypeVar

from botocore.exceptions import ClientError

from gpurig.aws.errors import code_of

VISIBLE_SECONDS = 120
_LONGEST_PAUSE_SECONDS = 10

_Reply = TypeVar("_Reply")


def attempts(seconds: float) -> Iterator[None]:
    """Yields at once, and then after each pause until the time is up."""
    deadline, pause = monotonic() + seconds, 1
    yield
    while monotonic() < deadline:
        sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
        yield


def patiently(call: Callable[[], _Reply], *passing: str) -> _Reply:
    """Calls again while it fails with one of these codes."""
    for _ in attempts(VISIBLE_SECONDS):
        try:
            return call()
        except ClientError as error:
            if code_of(error) not in passing:
                raise
    return call()
