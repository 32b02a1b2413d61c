"""Removes what a launch made."""

from dataclasses import replace
from functools import partial

from gpurig.aws.account import Account
from gpurig.aws.errors import ignoring
from gpurig.aws.instances import CHANGE_SECONDS, NOT_VISIBLE, describe
from gpurig.aws.inventory import Launch, launches
from gpurig.aws.local import forget_launch
from gpurig.aws.waiting import VISIBLE_SECONDS, attempts, patiently
from gpurig.findings import ToolFailed


def terminate(account: Account, launch: Launch) -> None:
    """This ends the charges, so it comes first and waits for nothing."""
    for instance in launch.instances:
        ending = partial(account.ec2.terminate_instances, InstanceIds=[instance.id])
        patiently(ending, NOT_VISIBLE)


def clear_away(account: Account, launch: Launch) -> None:
    """All the rest, once the instance has gone. The private key goes last."""
    for instance in launch.instances:
        _wait_until_gone(account, instance.id)
    for name in launch.key_pairs:
        with ignoring("InvalidKeyPair.NotFound"):
            account.ec2.delete_key_pair(KeyName=name)
    for group in launch.groups:
        with ignoring("InvalidGroup.NotFound"):
            # The instance's network interface lingers, and holds the group.
            deleting = partial(account.ec2.delete_security_group, GroupId=group)
            patiently(deleting, "DependencyViolation")
    forget_launch(account, launch.name, launch.id)


def _wait_until_gone(account: Account, instance_id: str) -> None:
    for _ in attempts(CHANGE_SECONDS):
        seen = describe(account, instance_id)
        if seen is None or seen.state == "terminated":
            return
    problem = f"{instance_id} was told to terminate, but has not finished."
    raise ToolFailed.of("aws-failed", problem, "Run `gpurig aws-down` again later.")


def undo(account: Account, launch: Launch, unanswered: bool) -> Launch:
    """Removes a launch that was cut short, and returns what there was of it.

    AWS may not show its newest parts yet, and may have made some whose reply never came. If the
    request for the instance is `unanswered`, this waits for one to show.
    """
    terminate(account, launch)
    for _ in attempts(VISIBLE_SECONDS if unanswered and not launch.instances else 0):
        shown = next(iter(launches(account, launch.id)), launch)
        if shown.instances:
            break
    if not launch.instances:
        terminate(account, shown)
    whole = replace(
        launch,
        instances=launch.instances or shown.instances,
        groups=sorted({*launch.groups, *shown.groups}),
        key_pairs=sorted({*launch.key_pairs, *shown.key_pairs}),
    )
    clear_away(account, whole)
    return whole
