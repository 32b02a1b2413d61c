"""`provision`: installs a spec on hosts with Ansible, and verifies each host."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gpurig.findings import Faulty, Finding
from gpurig.host.options import ProvisionOptions, check_options
from gpurig.host.provision import HostResult, provision_hosts
from gpurig.progress import Progress
from gpurig.spec.project import open_project


@dataclass(frozen=True)
class ProvisionResult:
    spec_path: Path
    # The spec's findings, and then each host's, whose problems start with the host's name.
    findings: Sequence[Finding]
    hosts: Sequence[HostResult] = ()

    @property
    def failure_status(self) -> int:
        """The exit status if any finding is an error, which is the worst of the hosts'."""
        return max([Faulty.exit_status, *(host.exit_status for host in self.hosts)])


def provision(
    spec: str | None, options: ProvisionOptions, progress: Progress, *, dry_run: bool = False
) -> ProvisionResult:
    """Provisions the hosts that the options name. A dry run only checks the spec and the flags."""
    project = open_project(spec)
    if dry_run:
        check_options(project, options)
        return ProvisionResult(project.spec_path, project.findings)
    hosts = provision_hosts(project, options, progress)
    findings = list(project.findings)
    for host in hosts:
        findings += [replace(it, problem=f"{host.name}: {it.problem}") for it in host.findings]
    return ProvisionResult(project.spec_path, findings, hosts)
