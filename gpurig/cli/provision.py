"""The flags of `provision`, and each host's result as text and JSON."""

import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from invoke import Context, task

from gpurig.cli import flags
from gpurig.cli.output import Result, aligned, reported
from gpurig.paths import user_path

if TYPE_CHECKING:
    from gpurig.host.provision import HostResult


@task(
    auto_shortflags=False,
    help={
        "spec": flags.SPEC,
        "host": "One machine over SSH, as in admin@box or admin@box:2222.",
        "inventory": "An Ansible inventory, or a list such as box1,box2.",
        "key": "The private key.",
        "check": "Only say what would change, and name the files that have drifted.",
        "gpu": "The host's card, in place of detection.",
        "driver": "Install a driver where no suitable one works. On by default.",
        "reboot": "Allow a reboot, if the driver needs one.",
        "containers": "Also install Docker and NVIDIA's container toolkit.",
        "verify": "Run the verify suite on each host. On by default.",
        "require_gpu": "Fail if the GPU checks cannot run.",
        "locked": "Refuse a lock that is missing or out of date.",
        "offline": "Build the layers from the cache alone.",
        "layers_url": "Hosts fetch the layers from this HTTP address.",
        "write_layers": "Copy the layers into this folder, to be served.",
        "write_vars": "Write the variables for plain ansible-playbook to this file.",
        "json": flags.JSON,
        "rollback": "Return to the environment that the last change replaced.",
        "remove": "Take the environment away, and put back what it replaced.",
        "remove_packages": "With --remove, also the apt packages that gpurig added.",
        "remove_driver": "With --remove, also the driver and container toolkit that it installed.",
    },
)
def provision(
    context: Context,
    spec: str | None = None,
    host: str | None = None,
    inventory: str | None = None,
    key: str | None = None,
    check: bool = False,
    gpu: str | None = None,
    driver: bool = True,
    reboot: bool = False,
    containers: bool = False,
    verify: bool = True,
    require_gpu: bool = False,
    locked: bool = False,
    offline: bool = False,
    layers_url: str | None = None,
    write_layers: str | None = None,
    write_vars: str | None = None,
    json: bool = False,
    rollback: bool = False,
    remove: bool = False,
    remove_packages: bool = False,
    remove_driver: bool = False,
) -> None:
    """Install a spec on hosts with Ansible, and verify them. What follows -- goes to Ansible."""
    with reported(json, diagnosed=True) as result:
        from gpurig import shipped
        from gpurig.cli.progress import TerminalProgress
        from gpurig.commands import provision as command
        from gpurig.host.options import ProvisionOptions

        options = ProvisionOptions(
            host=host,
            inventory=inventory,
            key=_path(key),
            check=check,
            gpu=gpu,
            driver=driver,
            reboot=reboot,
            containers=containers,
            verify=verify,
            require_gpu=require_gpu,
            locked=locked,
            offline=offline,
            layers_url=layers_url,
            write_layers=_path(write_layers),
            write_vars=_path(write_vars),
            rollback=rollback,
            remove=remove,
            remove_packages=remove_packages,
            remove_driver=remove_driver,
            # Invoke's own `remainder` joins these arguments, and so loses their quoting.
            ansible_arguments=tuple(
                sys.argv[sys.argv.index("--") + 1 :] if "--" in sys.argv else ()
            ),
        )
        dry = context.config.run.dry
        done = command.provision(spec, options, TerminalProgress(), dry_run=dry)
        result.findings += done.findings
        result.failure_status = done.failure_status
        if dry:
            doing = "clear" if remove else "roll back" if rollback else "provision"
            result.lines.append(f"Would {doing} {host or inventory} with {done.spec_path}.")
            return
        _add_hosts(result, done.hosts, check)
        if write_layers:
            result.lines.append(f"Wrote the layers to {write_layers}.")
        if write_vars:
            playbook = [str(shipped.ANSIBLE / "site.yml"), "-e", f"@{write_vars}"]
            result.lines.append(f"Run: ansible-playbook -i INVENTORY {shlex.join(playbook)}")


def _path(text: str | None) -> Path | None:
    return user_path(text) if text else None


def _add_hosts(result: Result, hosts: Sequence["HostResult"], check_mode: bool) -> None:
    rows = [["host", "result", "would change" if check_mode else "changed", "checks", "GPU"]]
    listed = []
    for host in hosts:
        listed.append({"name": host.name, "ok": host.ok, "changed": host.changed})
        listed[-1]["drift"] = list(host.drift)
        checks = ["-", "not-run"]
        if report := host.report:
            counts = {name: report.count(name) for name in ("passed", "failed", "skipped")}
            listed[-1] |= {**counts, "gpu": report.gpu}
            checks = [", ".join(f"{n} {name}" for name, n in counts.items()), report.gpu]
        cause = next((it.code for it in host.findings if it.severity == "error"), "")
        rows.append(
            [host.name, "ok" if host.ok else f"failed: {cause}", str(host.changed), *checks]
        )
    result.fields["hosts"] = listed
    result.lines += aligned(rows) if hosts else []
