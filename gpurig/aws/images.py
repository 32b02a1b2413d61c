"""Finds the AMI to boot, and sizes its disk."""

import math
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from gpurig.aws.client import Account, ignoring
from gpurig.findings import BadInput, ToolFailed

if TYPE_CHECKING:
    from mypy_boto3_ec2.type_defs import ImageTypeDef

DEFAULT_SYSTEM = "debian-12"
_DEBIAN, _CANONICAL = "136693071363", "099720109477"
# Room for the system, the kernel's headers, the driver and apt's downloads.
_SYSTEM_GIB = 12
_SPARE_GIB = 20


@dataclass(frozen=True)
class System:
    """An operating system: its publisher's AWS account, its AMIs' names and its login user."""

    publisher: str
    pattern: str
    user: str


SYSTEMS = {
    "debian-12": System(_DEBIAN, "debian-12-amd64-*", "admin"),
    "debian-13": System(_DEBIAN, "debian-13-amd64-*", "admin"),
    "ubuntu-22.04": System(
        _CANONICAL, "ubuntu/images/hvm-ssd/ubuntu-jammy-22.04-amd64-server-*", "ubuntu"
    ),
    "ubuntu-24.04": System(
        _CANONICAL, "ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04-amd64-server-*", "ubuntu"
    ),
}


@dataclass(frozen=True)
class Ami:
    id: str
    name: str
    system: str
    root_device: str
    root_gib: int
    other_devices: tuple[str, ...]


def named_system(typed: str) -> str:
    """Returns the key of SYSTEMS that a value of --system means."""
    name = "-".join(typed.lower().split())
    name = {"debian": DEFAULT_SYSTEM, "ubuntu": "ubuntu-24.04"}.get(name, name)
    if name not in SYSTEMS:
        problem = f"--system cannot be {typed[:60]!r}."
        raise BadInput.of("bad-flag", problem, f"Give one of {', '.join(SYSTEMS)}.")
    return name


def newest_ami(account: Account, system: str) -> Ami:
    """Returns the system's newest AMI from its publisher, since anyone can use the same name."""
    pages = account.ec2.get_paginator("describe_images").paginate(
        Owners=[SYSTEMS[system].publisher],
        Filters=[
            {"Name": "name", "Values": [SYSTEMS[system].pattern]},
            {"Name": "state", "Values": ["available"]},
        ],
    )
    images = [image for page in pages for image in page["Images"]]
    if not images:
        problem = f"The publisher of {system} has no AMI of it in {account.region}."
        raise ToolFailed.of("aws-ami", problem, "Give --ami, or another --system or --region.")
    return _ami(max(images, key=lambda it: (it["CreationDate"], it["Name"])), system)


def pinned_ami(account: Account, ami_id: str, system: str | None) -> Ami:
    """Returns the AMI with this ID, if it is one that gpurig can boot.

    Without `system`, the system is read from the AMI's name, or else assumed to be the default.
    """
    images = []
    with ignoring("InvalidAMIID.NotFound", "InvalidAMIID.Unavailable", "InvalidAMIID.Malformed"):
        images = account.ec2.describe_images(ImageIds=[ami_id])["Images"]
    if not images:
        remedy = "An AMI belongs to one region: check --region, or leave out --ami."
        raise BadInput.of("aws-ami", f"{account.region} has no {ami_id}.", remedy)
    [image] = images
    if (
        image.get("Architecture", "x86_64") != "x86_64"
        or image.get("RootDeviceType") == "instance-store"
        or image.get("Platform", "").lower() == "windows"
    ):
        problem = f"{ami_id} is not x86-64 Linux on an EBS disk."
        raise BadInput.of("aws-ami", problem, "Give a Debian or Ubuntu AMI for amd64.")
    named = (name for name, it in SYSTEMS.items() if fnmatchcase(image.get("Name", ""), it.pattern))
    return _ami(image, system or next(named, DEFAULT_SYSTEM))


def _ami(image: "ImageTypeDef", system: str) -> Ami:
    mappings, root = image.get("BlockDeviceMappings", []), image["RootDeviceName"]
    sizes = {it["DeviceName"]: it["Ebs"].get("VolumeSize", 0) for it in mappings if "Ebs" in it}
    root_gib = sizes.pop(root, 0)
    return Ami(image["ImageId"], image.get("Name", ""), system, root, root_gib, tuple(sizes))


def disk_gib(ami: Ami, unpacked_bytes: int, packed_bytes: int, chosen: int | None) -> int:
    """Returns the root disk's size: `chosen` if that is large enough, or else a default.

    The default leaves room for data, and for a second copy of the layers while a changed spec is
    installed.
    """
    layers = math.ceil((unpacked_bytes + packed_bytes) / 2**30)
    least = max(ami.root_gib, _SYSTEM_GIB) + layers
    if chosen is not None and chosen < least:
        problem = f"--disk {chosen} is too small: the system and the layers need {least} GiB."
        raise BadInput.of("bad-flag", problem, "Give more, or leave it out.")
    return chosen or least + layers + _SPARE_GIB
