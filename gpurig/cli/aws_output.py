"""What the three AWS commands share: flags, and launches as a table or as JSON."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from gpurig.cli.output import aligned

if TYPE_CHECKING:
    from gpurig.aws.inventory import Found, Instance, Launch

PROFILE = "The AWS profile. Default: boto3's, as from AWS_PROFILE."
REGION = "The AWS region. Default: boto3's, from AWS_DEFAULT_REGION or the profile."
REGIONS = f"{REGION} 'all' is every enabled one."
DRY_RUN = "Only show the plan. Reads from AWS, and changes nothing."
_NO_INSTANCE = "gone"


def launch_json(launch: "Launch", region: str, now: datetime | None = None) -> dict[str, object]:
    """Returns a launch's JSON fields, with its age and time left as of `now` or the present."""
    from gpurig.aws.inventory import AMI_NAME

    fields: dict[str, object] = {
        "name": launch.name,
        "region": region,
        "owner": launch.owner,
        "resources": launch.parts,
        "id": None,
        "state": _NO_INSTANCE,
    }
    for instance in launch.instances[:1]:
        now, stops_at = now or datetime.now(UTC), instance.stops_at
        fields |= {
            "id": instance.id,
            "state": instance.state,
            "type": instance.type,
            "zone": instance.zone,
            "address": instance.address,
            "ami": instance.ami,
            "ami_name": instance.tags.get(AMI_NAME),
            "spot": instance.spot,
            "hours": instance.hours,
            "age_seconds": max(0, int((now - instance.made).total_seconds())),
            "stops_at": stops_at and stops_at.isoformat(timespec="seconds"),
            "seconds_left": stops_at and int((stops_at - now).total_seconds()),
        }
    return fields


def table(found: Sequence["Found"]) -> list[str]:
    rows = [["NAME", "REGION", "INSTANCE", "TYPE", "STATE", "ADDRESS", "AGE", "LEFT", "OWNER"]]
    for it in found:
        owner = "you" if it.is_callers else it.launch.owner.rpartition(":")[2]
        middles = [_cells(instance) for instance in it.launch.instances]
        for middle in middles or [["-", "-", _NO_INSTANCE, "-", "-", "-"]]:
            rows.append([printable(it.launch.name), it.account.region, *middle, printable(owner)])
    return aligned(rows)


def printable(tag: str) -> str:
    """Replaces control characters in a tag's text, which anyone in the account can write."""
    return "".join(letter if letter.isprintable() else "?" for letter in tag)


def _cells(instance: "Instance") -> list[str]:
    now, running = datetime.now(UTC), instance.state in ("pending", "running")
    left = "-" if not running else "no limit" if instance.hours == 0 else "unknown"
    if instance.stops_at:
        left = _span(instance.stops_at - now) if instance.stops_at > now else "overdue"
    kind, address = instance.type + " spot" * instance.spot, running and instance.address
    return [instance.id, kind, instance.state, address or "-", _span(now - instance.made), left]


def _span(time: timedelta) -> str:
    hours, minutes = divmod(max(0, round(time / timedelta(minutes=1))), 60)
    return f"{hours // 24}d{hours % 24:02}h" if hours >= 48 else f"{hours}h{minutes:02}m"
