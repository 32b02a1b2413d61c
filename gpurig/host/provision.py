"""Provisions hosts with the playbook, and verifies each."""

import json
import re
import shlex
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gpurig.findings import Faulty, Finding, GpurigError, has_errors
from gpurig.host.cards import driver_findings
from gpurig.host.heartbeat import heartbeat
from gpurig.host.options import ProvisionOptions, check_options, named_card
from gpurig.host.packing import copy_files
from gpurig.host.payload import prepare as prepare
from gpurig.host.playbook import Event, run_playbook
from gpurig.host.results import PlayResult
from gpurig.host.variables import named_files, write_variables
from gpurig.layers.environment import PREFIX
from gpurig.progress import Progress
from gpurig.spec.project import Project
from gpurig.store.cache import scratch
from gpurig.target.ssh import parse_address
from gpurig.verify.report import Report

_VERIFIED_AT_ONCE = 8


@dataclass(frozen=True)
class HostResult:
    """How provisioning and verifying one host went. `changed` counts Ansible's tasks."""

    name: str
    changed: int
    findings: list[Finding]
    exit_status: int
    prefix: str | None = None
    report: Report | None = None
    # How its files differed from those that were installed, as lines like "PATH was changed".
    drift: Sequence[str] = ()

    @property
    def ok(self) -> bool:
        return self.exit_status == 0


def preflight_findings(project: Project, gpu: str, system: str) -> list[Finding]:
    """Returns why the spec cannot go on a new host with this card and system, if it cannot."""
    return driver_findings(project.spec.stack, named_card(gpu), system)


def provision_hosts(
    project: Project, options: ProvisionOptions, progress: Progress
) -> list[HostResult]:
    """Builds the layers, runs the playbook on the hosts, and verifies each that succeeded.

    With neither a host nor an inventory, it only writes the files that the options name.
    """
    check_options(project, options)
    with scratch() as work:
        inventory = _inventory_arguments(options, work)
        if options.rollback or options.remove:
            plays = _undo(project, inventory, options, progress)
        else:
            plays = _install(project, inventory, options, progress, work)
    if not options.verify or options.is_check_mode or options.remove:
        return [_result(play) for play in plays]
    with ThreadPoolExecutor(_VERIFIED_AT_ONCE) as pool:
        return list(pool.map(lambda it: _verify(it, options, progress), plays))


def _install(
    project: Project,
    inventory: Sequence[str],
    options: ProvisionOptions,
    progress: Progress,
    work: Path,
) -> list[PlayResult]:
    gpu = named_card(options.gpu) if options.gpu else None
    prefixes = None
    if (project.spec.prefix or "").startswith("~"):
        homes = _survey_homes(str(project.spec.prefix), inventory, options)
        if not (prefixes := sorted({it.prefix for it in homes if it.prefix})):
            return homes
    prepared = prepare(
        project,
        progress,
        prefixes=prefixes,
        gpu=gpu,
        locked=options.locked,
        offline=options.offline,
    )
    variables = prepared.variables | _flag_variables(options, gpu)
    if options.write_layers:
        copy_files(named_files(variables), options.write_layers)
        variables["gpurig_folder"] = str(options.write_layers.resolve())
    if options.write_vars:
        write_variables(variables, options.write_vars)
    if not inventory:
        return []
    write_variables(variables, work / "variables.yml")
    plays = _run([*inventory, "-e", f"@{work / 'variables.yml'}"], options, progress)
    for play in plays:
        play.findings += prepared.findings
    return plays


def _undo(
    project: Project, inventory: Sequence[str], options: ProvisionOptions, progress: Progress
) -> list[PlayResult]:
    """Rolls hosts back or clears them. Of the spec, that needs only the prefix."""
    variables = {
        "gpurig_prefix": project.spec.prefix or PREFIX,
        "gpurig_remove_packages": options.remove_packages,
        "gpurig_remove_driver": options.remove_driver,
    }
    playbook = "remove.yml" if options.remove else "rollback.yml"
    return _run([*inventory, "-e", json.dumps(variables)], options, progress, playbook)


def _flag_variables(options: ProvisionOptions, gpu: str | None) -> dict[str, Any]:
    """Returns variables for only the flags that were given, so an inventory can set the rest."""
    chosen = {
        "gpurig_gpu": gpu,
        "gpurig_reboot": options.reboot,
        "gpurig_containers": options.containers,
        "gpurig_layers_url": options.layers_url,
        "driver_on_p2": (options.gpu or "").strip().lower().startswith("p2."),
    }
    given: dict[str, Any] = {name: value for name, value in chosen.items() if value}
    return given | ({} if options.driver else {"gpurig_driver": False})


def _inventory_arguments(options: ProvisionOptions, work: Path) -> list[str]:
    """Returns Ansible's arguments for reaching the hosts, or none if there are no hosts."""
    if options.host is not None:
        address = parse_address(options.host)
        reach = {"ansible_host": address.name, "ansible_user": address.user}
        known = {name: it for name, it in (reach | {"ansible_port": address.port}).items() if it}
        # The inventory's name has no port, since Ansible would parse one out of it.
        write_variables({"all": {"hosts": {address.name: known}}}, work / "hosts.yml")
    elif options.inventory is None:
        return []
    arguments = ["--inventory", options.inventory or str(work / "hosts.yml")]
    arguments += ["--private-key", str(options.key.absolute())] if options.key else []
    if options.ssh_options:
        words = [word for option in options.ssh_options for word in ("-o", option)]
        arguments.append(f"--ssh-common-args={shlex.join(words)}")
    return arguments


def _survey_homes(
    prefix: str, inventory: Sequence[str], options: ProvisionOptions
) -> list[PlayResult]:
    """Asks each host what a prefix that starts with ~ expands to there."""
    given = json.dumps({"gpurig_prefix": prefix})
    return _run([*inventory, "-e", given], options, Progress(), "homes.yml")


def _run(
    arguments: Sequence[str],
    options: ProvisionOptions,
    progress: Progress,
    playbook: str = "site.yml",
) -> list[PlayResult]:
    plays: dict[str, PlayResult] = {}
    label = "would change" if options.is_check_mode else "changed"
    doing = {"rollback.yml": "Rolling back", "remove.yml": "Clearing"}.get(playbook, "Provisioning")
    progress.say(f"{doing} {options.host or options.inventory}")
    verbose = any(re.fullmatch("-v+|--verbose|-D|--diff", it) for it in options.ansible_arguments)
    arguments = [*arguments, *["--check"] * options.check, *options.ansible_arguments]
    with heartbeat(progress) as running:

        def on_event(event: Event) -> None:
            name = options.host or event["host"]
            plays.setdefault(name, PlayResult(name)).take(event)
            running.pop(name, None)
            if event["event"] == "started":
                running[name] = (event["task"], time.monotonic())
            elif event["event"] == "changed":
                progress.say(f"  {name}: {label}: {event['task']}")

        run_playbook(playbook, arguments, on_event, show=verbose)
    for play in plays.values():
        if not play.finished and not has_errors(play.findings):
            remedy = "Run this again, with `-- -v` to see why."
            play.findings.append(Finding("task-failed", "error", "Ansible stopped.", remedy))
    return [plays[name] for name in sorted(plays)]


def _result(play: PlayResult) -> HostResult:
    return HostResult(
        play.name, play.changed, play.findings, play.exit_status, play.prefix, drift=play.drift
    )


def _verify(play: PlayResult, options: ProvisionOptions, progress: Progress) -> HostResult:
    # Imported here because it brings in pytest.
    from gpurig.verify.run import verify_target

    result, target = _result(play), play.target
    if not result.ok:
        return result
    try:
        if target is None:
            problem = "It is not reached by SSH, so it was not verified."
            raise Faulty.of("not-verified", problem, "Add --no-verify, and verify it there.")
        progress.say(f"Verifying {play.name}")
        report = verify_target(target, None, options.require_gpu, prefix=play.prefix)
    except GpurigError as error:
        findings = [*result.findings, *error.findings]
        return replace(result, findings=findings, exit_status=error.exit_status)
    findings = [*result.findings, *report.diagnosis, *report.findings]
    status = Faulty.exit_status if has_errors(findings) else 0
    return replace(result, findings=findings, exit_status=status, report=report)
