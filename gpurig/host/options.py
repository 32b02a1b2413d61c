"""The flags of `provision`, and which of them go together."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from gpurig.findings import BadInput
from gpurig.outputs import VARIABLES, require_folder, require_output
from gpurig.spec import values
from gpurig.spec.project import Project
from gpurig.target.ssh import parse_address, require_key


@dataclass(frozen=True, kw_only=True)
class ProvisionOptions:
    """The flags of `gpurig provision`, which docs/commands.md describes."""

    host: str | None = None
    inventory: str | None = None
    key: Path | None = None
    gpu: str | None = None
    driver: bool = True
    reboot: bool = False
    containers: bool = False
    check: bool = False
    verify: bool = True
    require_gpu: bool = False
    locked: bool = False
    offline: bool = False
    layers_url: str | None = None
    write_vars: Path | None = None
    write_layers: Path | None = None
    rollback: bool = False
    remove: bool = False
    remove_packages: bool = False
    remove_driver: bool = False
    ssh_options: tuple[str, ...] = ()  # Each is passed to ssh with -o.
    ansible_arguments: tuple[str, ...] = ()

    @property
    def is_check_mode(self) -> bool:
        return self.check or bool({"--check", "-C"} & {*self.ansible_arguments})


def check_options(project: Project, options: ProvisionOptions) -> None:
    """Refuses bad flags before anything is built."""
    has_hosts = options.host is not None or options.inventory is not None
    if (options.host is not None and options.inventory is not None) or not (
        has_hosts or options.write_vars or options.write_layers
    ):
        remedy = "Give one of the two, as in --host admin@box."
        raise BadInput.of("bad-flag", "provision needs either --host or --inventory.", remedy)
    if not has_hosts and (project.spec.prefix or "").startswith("~"):
        problem = "The layers of a prefix that starts with ~ depend on the host's home folder."
        raise BadInput.of("bad-flag", problem, "Add --host with --check, or a full prefix.")
    if options.host is not None:
        parse_address(options.host)
    inventory = options.inventory
    if inventory is not None and "," not in inventory and not os.path.exists(inventory):
        remedy = "Give a file or a folder, or a list such as box1,box2."
        raise BadInput.of("bad-flag", f"There is no inventory at {inventory}.", remedy)
    require_key(options.key)
    if options.gpu:
        named_card(options.gpu)
    if options.layers_url and not re.fullmatch(r"https?://\S+", options.layers_url):
        problem = "--layers-url is not an HTTP address."
        raise BadInput.of("bad-flag", problem, "Write it like http://files.example/layers.")
    if options.require_gpu and (not options.verify or options.check):
        problem = "--require-gpu has nothing to require under --no-verify or --check."
        raise BadInput.of("bad-flag", problem, "Leave out one of the two.")
    _check_undoing(options)
    _check_outputs(project, options)


def _check_undoing(options: ProvisionOptions) -> None:
    """Refuses the flags that --rollback and --remove would pass over, as they install nothing."""
    if (options.remove_packages or options.remove_driver) and not options.remove:
        problem = "--remove-packages and --remove-driver only say how much --remove takes away."
        raise BadInput.of("bad-flag", problem, "Add --remove.")
    if not (options.rollback or options.remove):
        return
    unused = ["gpu", "reboot", "containers", "layers_url", "write_vars", "write_layers"]
    for name in [*unused, *(["rollback", "require_gpu"] if options.remove else [])]:
        if getattr(options, name):
            given = "--remove" if options.remove else "--rollback"
            problem = f"--{name.replace('_', '-')} does not go with {given}."
            raise BadInput.of("bad-flag", problem, "Leave out one of the two.")


def _check_outputs(project: Project, options: ProvisionOptions) -> None:
    if options.write_layers:
        require_folder(options.write_layers, "--write-layers")
    if options.write_vars:
        inputs = [*project.input_files, Path(options.inventory or "."), options.key]
        require_output(options.write_vars, "--write-vars", VARIABLES, inputs)


def named_card(text: str) -> str:
    try:
        return values.card(text)
    except values.BadValue as error:
        raise BadInput.of("bad-flag", f"--gpu: {error.problem}", error.remedy) from None
