"""Removes what a launch made."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from gpurig.aws.client import (
    VISIBLE_SECONDS,
    Account,
    attempts,
    ignoring,
    retry_on,
    translate_errors,
)
from gpurig.aws.instances import CHANGE_SECONDS, NOT_VISIBLE, describe
from gpurig.aws.inventory import Found, Launch, launches
from gpurig.aws.state import delete_launch_files
from gpurig.findings import Finding, GpurigError, ToolFailed
from gpurig.progress import Progress


def terminate(account: Account, launch: Launch) -> None:
    """Tells the launch's instances to terminate, which ends their charges, and does not wait."""
    for instance in launch.instances:
        ending = partial(account.ec2.terminate_instances, InstanceIds=[instance.id])
        retry_on(ending, NOT_VISIBLE)


def delete_resources(account: Account, launch: Launch) -> None:
    """Waits until the instances are gone, then deletes the key pairs, groups and local files.

    The local files go last, so that the private key is still there if an earlier step fails.
    """
    for instance in launch.instances:
        _wait_until_gone(account, instance.id)
    for name in launch.key_pairs:
        with ignoring("InvalidKeyPair.NotFound"):
            account.ec2.delete_key_pair(KeyName=name)
    for group in launch.groups:
        with ignoring("InvalidGroup.NotFound"):
            # The group cannot be deleted until the instance's network interface has gone too.
            deleting = partial(account.ec2.delete_security_group, GroupId=group)
            retry_on(deleting, "DependencyViolation")
    delete_launch_files(account, launch.name, launch.id)


def _wait_until_gone(account: Account, instance_id: str) -> None:
    for _ in attempts(CHANGE_SECONDS):
        seen = describe(account, instance_id)
        if seen is None or seen.state == "terminated":
            return
    problem = f"{instance_id} was told to terminate, but has not finished."
    raise ToolFailed.of("aws-failed", problem, "Run `gpurig aws-down` again later.")


def roll_back(account: Account, launch: Launch, unanswered: bool) -> Launch:
    """Removes a launch that was cut short, and returns it with all the parts that it had.

    AWS may not show the newest parts yet, and may have made some whose reply never came. If the
    request for the instance is `unanswered`, this waits for an instance to appear.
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
    delete_resources(account, whole)
    return whole


def remove_launches(doomed: Sequence[Found], progress: Progress) -> None:
    """Removes each launch, carrying on past failures and raising them all at the end.

    Every instance is told to terminate before any is waited for, so that the charges end early.
    """
    failures: list[Finding] = []
    for step, doing in ((terminate, "Terminating"), (delete_resources, "Clearing away")):
        done = []
        for it in doomed:
            try:
                if it.launch.instances or step is delete_resources:
                    progress.say(f"{doing} {it.launch.name} in {it.account.region}")
                with translate_errors():
                    step(it.account, it.launch)
                done.append(it)
            except GpurigError as error:
                left = f"{it.launch.name} ({', '.join(it.launch.parts)}) is not wholly removed."
                failures += [
                    replace(why, problem=f"{left} {why.problem}") for why in error.findings
                ]
        doomed = done
    if failures:
        raise ToolFailed(*failures)
