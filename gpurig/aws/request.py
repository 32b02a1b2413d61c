"""The request that `aws-up` carries out, and the parsers of its flags."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from ipaddress import IPv4Network
from pathlib import Path

from gpurig.aws.instance_types import InstanceType
from gpurig.findings import BadInput, Finding
from gpurig.spec.project import default_tag

DEFAULT_HOURS = 8.0
_MOST_HOURS = 8760
_MOST_DISK_GIB = 16384
_MOST_RANGES = 60  # AWS's default quota of rules in a security group.
_ID = r"-(?:[0-9a-f]{8}|[0-9a-f]{17})"
# Each flag's pattern, and an example.
_FORMS = {
    "name": (r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}", "training-2"),
    "ami": (f"ami{_ID}", "ami-0123456789abcdef0"),
    "subnet": (f"subnet{_ID}", "subnet-0123456789abcdef0"),
    "security-group": (f"sg{_ID}", "sg-0123456789abcdef0"),
    "user": (r"[a-z_][a-z0-9_.-]{0,31}", "admin"),
    "key-name": (r"[ -~]{1,255}", "my-key"),
}


@dataclass(frozen=True, kw_only=True)
class Request:
    """A field that is None leaves the choice to gpurig, or keeps an existing instance's value."""

    name: str
    type: InstanceType | None = None
    hours: float | None = None
    spot: bool = False
    system: str | None = None
    ami: str | None = None
    user: str | None = None
    disk_gib: int | None = None
    subnet: str | None = None
    public_ip: bool = False
    security_group: str | None = None
    ssh_from: tuple[str, ...] = ()
    key_name: str | None = None
    key: Path | None = None
    keep: bool = False
    driver: bool = True
    verify: bool = True

    def __post_init__(self) -> None:
        if self.security_group and self.ssh_from:
            problem = "A given security group is never changed, so --ssh-from would do nothing."
            raise BadInput.of("bad-flag", problem, "Leave out one of the two.")
        if self.key_name and not self.key:
            problem = "--key-name needs the private half of that key pair."
            raise BadInput.of("bad-flag", problem, "Give its file with --key.")


def request_warnings(request: Request) -> list[Finding]:
    if "0.0.0.0/0" not in request.ssh_from:
        return []
    problem, remedy = "SSH is open to the whole internet.", "Give --ssh-from less."
    return [Finding("aws-ssh-open", "warning", problem, remedy)]


def read_name(text: str | None, spec_path: Path) -> str:
    """Returns the launch's name: the value of --name, or else one made from the spec's."""
    return read_text("name", text) or default_name(spec_path)


def read_text(flag: str, typed: str | None) -> str | None:
    """Returns a flag's value without surrounding space, if it has the form that _FORMS gives."""
    if typed is None:
        return None
    pattern, example = _FORMS[flag]
    if not re.fullmatch(pattern, typed.strip()):
        raise _unreadable(flag, typed, f"Write it like {example}.")
    return typed.strip()


def read_hours(typed: str | None) -> float | None:
    if typed is None:
        return None
    found = re.fullmatch(r"([0-9]{1,4}(?:\.[0-9]{0,4})?|\.[0-9]{1,4}) ?h?", typed.strip().lower())
    if not found or float(found[1]) > _MOST_HOURS:
        remedy = f"Give up to {_MOST_HOURS} hours, as in 8 or 1.5, or 0 for no limit."
        raise _unreadable("hours", typed, remedy)
    return float(found[1])


def read_disk(typed: str | None) -> int | None:
    if typed is None:
        return None
    found = re.fullmatch(r"([0-9]{1,5}) ?(?:g|gb|gib)?", typed.strip().lower())
    if not found or not 0 < int(found[1]) <= _MOST_DISK_GIB:
        raise _unreadable("disk", typed, f"Give up to {_MOST_DISK_GIB} GiB, as in 100.")
    return int(found[1])


def read_ranges(typed: Iterable[str]) -> tuple[str, ...]:
    """Returns the values of --ssh-from as distinct CIDR ranges. Each can be a list with commas."""
    texts = [text.strip() for value in typed for text in value.split(",")]
    remedy = f"Give up to {_MOST_RANGES} IPv4 addresses or ranges, as in 203.0.113.0/24."
    if len(texts) > _MOST_RANGES:
        raise BadInput.of("bad-flag", f"--ssh-from has {len(texts)} ranges.", remedy)
    ranges = []
    for text in texts:
        try:
            ranges.append(str(IPv4Network(text, strict=False)))
        except ValueError:
            raise _unreadable("ssh-from", text, remedy) from None
    return tuple(dict.fromkeys(ranges))


def _unreadable(flag: str, text: str, remedy: str) -> BadInput:
    return BadInput.of("bad-flag", f"--{flag} cannot be {text[:60]!r}.", remedy)


def default_name(spec_path: Path) -> str:
    """Returns the name of a spec's launch, which is the version part of its image's tag."""
    return default_tag(spec_path).partition(":")[2]
