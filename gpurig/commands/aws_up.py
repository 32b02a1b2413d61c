"""`aws-up`: launches an EC2 GPU instance, provisions it with a spec, and verifies it."""

from collections.abc import Sequence
from dataclasses import dataclass

from gpurig.aws.client import Account, connect, translate_errors
from gpurig.aws.launch import Job, ReadyInstance, launch_instance, resume_instance
from gpurig.aws.plan import Plan, SameInstance, check_offline, make_plan
from gpurig.aws.request import Request, request_warnings
from gpurig.aws.state import lock_name
from gpurig.findings import Finding
from gpurig.progress import Progress
from gpurig.spec.project import Project


@dataclass(frozen=True)
class AwsUpResult:
    account: Account
    # The plan after a dry run, and the provisioned instance otherwise.
    instance: Plan | ReadyInstance
    # About the spec and the flags. A provisioned instance carries the findings about its host.
    findings: Sequence[Finding]


def aws_up(
    project: Project,
    request: Request,
    progress: Progress,
    *,
    region: str | None = None,
    profile: str | None = None,
    dry_run: bool = False,
) -> AwsUpResult:
    """Brings up the requested instance. A dry run reads from AWS, and changes nothing there."""
    check_offline(project, request)
    findings = [*project.findings, *request_warnings(request)]
    with translate_errors():
        account = connect(region, profile)
        if dry_run:
            return AwsUpResult(account, make_plan(project, request, account), findings)
        return AwsUpResult(account, bring_up(project, request, account, progress), findings)


def bring_up(
    project: Project, request: Request, account: Account, progress: Progress
) -> ReadyInstance:
    """Provisions the caller's instance of the requested name, and launches it if there is none."""
    job = Job(project, request, account, progress)
    with lock_name(account, request.name) as attempt:
        plan = make_plan(project, request, account)
        if isinstance(plan, SameInstance):
            attempt.settle()
            return resume_instance(job, plan)
        return launch_instance(job, plan, attempt)
