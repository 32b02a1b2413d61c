"""Carries out a plan: launches or restarts an instance, provisions it, and cleans up on failure."""

import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from gpurig.aws import instances, network, removal, ssh, stop_timer
from gpurig.aws.client import Account, translate_errors
from gpurig.aws.images import disk_gib
from gpurig.aws.inventory import ENDING, Instance, Launch
from gpurig.aws.plan import (
    NewInstance,
    Plan,
    SameInstance,
    describe_time_limit,
    launches_named,
    size_warnings,
)
from gpurig.aws.request import Request
from gpurig.aws.ssh import Login, pin_host_keys, wait_for_ssh
from gpurig.aws.state import Attempt, launch_folder
from gpurig.findings import BadInput, Faulty, Finding, GpurigError, Severity, ToolFailed
from gpurig.host import provision
from gpurig.host.options import ProvisionOptions
from gpurig.progress import Progress
from gpurig.spec.project import Project

_STOPPED = ("stopping", "stopped")


class Interrupted(GpurigError):
    """Raised on Ctrl-C, with findings that say what became of the instance."""

    exit_status = 130


@dataclass(frozen=True)
class ReadyInstance:
    """A provisioned instance: its launch, how to log in, and the result of provisioning."""

    launch: Launch
    login: Login
    host: provision.HostResult


@dataclass(frozen=True)
class Job:
    """What every step of one `aws-up` needs."""

    project: Project
    request: Request
    account: Account
    progress: Progress


def launch_instance(job: Job, plan: NewInstance, attempt: Attempt) -> ReadyInstance:
    """Builds the layers, then launches and provisions a new instance.

    On any failure, everything that was made is removed, unless the request says to keep it.
    """
    account, request, progress = job.account, job.request, job.progress
    for warning in size_warnings(plan, request):
        progress.say(warning)
    rules = {} if request.security_group else _ssh_rules(job)
    prepared = provision.prepare(job.project, progress)
    disk = disk_gib(plan.ami, prepared.unpacked_bytes, prepared.packed_bytes, request.disk_gib)
    # An ended launch of this name has the same alias for ssh, which would hide the new one.
    for ended in launches_named(account, request.name):
        (launch_folder(account.region, ended.id) / "config").unlink(missing_ok=True)
    launch = Launch(attempt.launch_id, request.name, account.owner)

    def clean_up() -> list[Finding]:
        if not request.keep:
            return _roll_back(job, launch, attempt)
        return [_left_behind(account, launch, "warning", "--keep left")] if launch.parts else []

    with _on_failure(clean_up):
        key = _key(request, _folder(account, launch))
        if not request.key_name:
            launch.key_pairs.append(ssh.import_key_pair(account, launch, key))
        if not request.security_group:
            launch.groups.append(network.make_group(account, launch, plan.subnets[0].vpc))
            network.open_ssh(account, launch.groups[0], rules)
        order = instances.Order(
            type=plan.type,
            ami=plan.ami,
            user=plan.user,
            disk_gib=disk,
            hours=plan.hours,
            spot=plan.spot,
            subnets=plan.subnets,
            public_ip=plan.public_ip,
            group=request.security_group or launch.groups[0],
            key_name=request.key_name or launch.label,
        )
        progress.say(
            f"Launching {plan.type} in {account.region}, with {disk} GiB of disk, "
            f"from {plan.ami.name} ({plan.ami.id})\n{describe_time_limit(plan.hours, plan.spot)}"
        )
        new = instances.run_instance(account, launch, order, attempt, progress)
        launch.instances.append(new)
        progress.say(f"Waiting for {new.id} in {new.zone}")
        launch.instances[0] = instances.wait_for(account, new.id, "running", ENDING + _STOPPED)
        attempt.settle()
        return _set_up(job, plan, launch, key)


def resume_instance(job: Job, plan: SameInstance) -> ReadyInstance:
    """Starts an existing instance if it is stopped, and provisions it again.

    A failure never removes the instance, because it may hold the user's work.
    """
    account, launch, instance_id = job.account, plan.launch, plan.instance.id
    job.progress.say(f"{launch.name} exists as {instance_id}, so nothing is launched")

    def clean_up() -> list[Finding]:
        return [
            _left_behind(account, launch, "warning", "This run launched nothing, and so leaves")
        ]

    with _on_failure(clean_up):
        provision.prepare(job.project, job.progress)
        for group in launch.groups:
            chosen_before = network.GIVEN in network.ssh_rules(account, group).values()
            if job.request.ssh_from or not chosen_before:
                network.open_ssh(account, group, _ssh_rules(job))
        job.progress.say(describe_time_limit(plan.hours, plan.spot))
        # The instance may have reached its time limit while the layers were built.
        current = instances.describe(account, instance_id) or plan.instance
        if current.state in _STOPPED:
            job.progress.say(f"Starting {instance_id}")
            instances.start_instance(account, current, plan.type)
            launch.instances = [replace(current, state="pending")]
        launch.instances = [instances.wait_for(account, instance_id, "running", ENDING)]
        return _set_up(job, plan, launch, plan.key)


def _ssh_rules(job: Job) -> dict[str, str]:
    given = dict.fromkeys(job.request.ssh_from, network.GIVEN)
    rules = given or {network.public_address(): network.LOOKED_UP}
    job.progress.say(f"SSH will be open to {', '.join(rules)}")
    return rules


def _folder(account: Account, launch: Launch) -> Path:
    folder = launch_folder(account.region, launch.id)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def _key(request: Request, folder: Path) -> Path:
    """Returns the private key, making one if none was given. A given key is linked, not copied."""
    key = folder / "key"
    if request.key is None:
        ssh.make_key(key)
    elif not key.exists():
        key.symlink_to(request.key)
    return request.key or key.resolve()


def _set_up(job: Job, plan: Plan, launch: Launch, key: Path) -> ReadyInstance:
    """Pins a running instance's host keys, sets its stop timer, and provisions it."""
    account, progress, [instance] = job.account, job.progress, launch.instances
    folder = _folder(account, launch)
    login = Login(plan.user, instance, key, folder / "known_hosts")
    if not login.known_hosts.exists() and not ssh.pin_tagged_key(instance, login.known_hosts):
        progress.say("Waiting for its host keys on the console")
        pin_host_keys(account, instance.id, login.known_hosts)
    ssh.tag_host_key(account, instance, login.known_hosts)
    (folder / "config").write_text(login.ssh_config(launch.alias))
    progress.say(f"Waiting for SSH at {login.host}")
    wait_for_ssh(login)
    if plan.hours or instance.hours != 0:
        stop_timer.arm(login.target(), plan.hours, instance.started)
    if plan.hours != instance.hours:
        instance = instances.record_hours(account, instance, plan.hours)
        launch.instances, login = [instance], replace(login, instance=instance)

    options = ProvisionOptions(
        host=login.host,
        key=key,
        gpu=plan.type.name,
        driver=job.request.driver,
        reboot=True,
        verify=job.request.verify,
        require_gpu=job.request.verify,
        ssh_options=login.options,
    )
    [host] = provision.provision_hosts(job.project, options, progress)
    if not host.ok:
        kinds = {kind.exit_status: kind for kind in (Faulty, BadInput, ToolFailed)}
        raise kinds.get(host.exit_status, ToolFailed)(*host.findings)
    return ReadyInstance(launch, login, host)


@contextmanager
def _on_failure(clean_up: Callable[[], list[Finding]]) -> Iterator[None]:
    """Calls `clean_up` on any failure, and adds the findings that it returns to the error."""
    try:
        with translate_errors():
            yield
    except GpurigError as error:
        error.findings += tuple(clean_up())
        raise
    except KeyboardInterrupt:
        stopped = Finding("interrupted", "error", "Interrupted.", "Run it again.")
        raise Interrupted(stopped, *clean_up()) from None
    except OSError as error:
        failed = Finding("system-error", "error", str(error), "Mend that, and run it again.")
        raise ToolFailed(failed, *clean_up()) from None
    except BaseException as error:
        for finding in clean_up():
            error.add_note(f"{finding.problem} {finding.remedy}")
        raise


def _roll_back(job: Job, launch: Launch, attempt: Attempt) -> list[Finding]:
    """Removes a failed launch, and returns findings on what was removed or may be left."""
    unanswered = attempt.subnet is not None
    try:
        with suppress(OSError):  # The terminal may be gone.
            job.progress.say("Removing what was made")
        with translate_errors():
            gone = removal.roll_back(job.account, launch, unanswered)
    except (GpurigError, KeyboardInterrupt, OSError) as error:
        reason = str(error) or "Interrupted."
        return [
            _left_behind(
                job.account, launch, "error", f"{reason}\nSo gpurig may have left", unanswered
            )
        ]
    if unanswered and not gone.instances:
        problem = "AWS did not answer the request for the instance, and has shown none since."
        remedy = (
            f"To be sure, run `gpurig aws-list --region {job.account.region}` in a few minutes."
        )
        return [Finding("aws-left-behind", "warning", problem, remedy)]
    if not gone.parts:
        return []
    remedy = "With --keep, a failed instance stays for you to look into."
    return [Finding("aws-removed", "note", f"Removed {', '.join(gone.parts)}.", remedy)]


def _left_behind(
    account: Account, launch: Launch, severity: Severity, opening: str, unanswered: bool = False
) -> Finding:
    """Returns the finding that lists what is still at AWS. `opening` starts its sentence."""
    parts = launch.parts + ["an instance"] * (unanswered and not launch.instances)
    problem = f"{opening} {', '.join(parts) or 'a part'} in {account.region}."
    remedy = f"Remove it all with `{account.command('aws-down', launch.name)}`."
    for instance in launch.instances:
        problem += f" {_billing(instance)}"
        if (config := launch_folder(account.region, launch.id) / "config").exists():
            command = shlex.join(["ssh", "-F", str(config), launch.alias])
            remedy += f" Log in with `{command}`."
    return Finding("aws-left-behind", severity, problem, remedy)


def _billing(instance: Instance) -> str:
    if instance.state in _STOPPED:
        return "The instance is stopped, and its disk is billed."
    ending = describe_time_limit(instance.hours or 0, instance.spot)
    return f"The instance is billed while it runs. {ending}"
