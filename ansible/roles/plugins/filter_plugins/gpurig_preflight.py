"""Filters that judge the facts which preflight's survey.sh printed about a host.

The choice of driver is made by gpurig/compat/drivers.py, which `gpurig doctor` uses too.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

Facts = Mapping[str, Sequence[str]]
FindingFields = dict[str, str]
# Estimates of the disk space that each step needs, including its downloads.
_APT_BYTES, _DRIVER_BYTES, _TMP_BYTES = 400 * 10**6, 2500 * 10**6, 20 * 10**6
_BLOCK_BYTES = 4096


def _load_drivers() -> ModuleType:
    """Loads gpurig.compat.drivers by its path, since this Ansible may not have gpurig installed."""
    # In a checkout this is a link into the package. A wheel holds a copy in its place.
    spec = spec_from_file_location("gpurig_drivers", Path(__file__).parents[1] / "files/drivers.py")
    assert spec is not None
    assert spec.loader is not None
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


if TYPE_CHECKING:
    from gpurig.compat import drivers
else:
    drivers = _load_drivers()
finding = drivers.finding


def judge_system(facts: Facts, options: Mapping[str, Any]) -> dict[str, Any]:
    """Checks a host's system, folders, disks and sudo, and says where the environment goes.

    `options` has `systems` (the supported ones), `glibc` (the lowest version that the lock needs),
    `environments` (by prefix), `root` (whether sudo works), and `driver` and `containers` (whether
    each is to be installed).
    """
    prefix = facts["prefix"][0]
    environment = options["environments"].get(prefix)
    findings = list(_system_findings(facts, options))
    if environment is None:
        problem = (
            f"The layers were built for {', '.join(options['environments'])}, not for {prefix}."
        )
        findings.append(finding("bad-prefix", problem, "Write the variables with this host."))
    elif not findings:
        findings += _folder_findings(facts)
        findings += _disk_findings(facts, environment, options)
    reasons = {"install the driver": options["driver"], "install Docker": options["containers"]}
    access = judge_access(facts, options["root"], reasons)
    if not options["root"] and not access["findings"] and (missing := facts.get("missing")):
        problem = f"Without sudo, these apt packages cannot be installed: {', '.join(missing)}."
        findings.append(finding("apt-skipped", problem, "Ask the host's owner.", "warning"))
    return access | {"findings": findings + access["findings"]}


def judge_access(facts: Facts, root: bool, reasons: Mapping[str, bool]) -> dict[str, Any]:
    """Says whether the prefix needs sudo, and gives an error if sudo is needed and does not work.

    `reasons` has the other things that need it, and whether each is to be done.
    """
    prefix = facts["prefix"][0]
    shared = prefix == "/opt/gpurig"
    is_guarded = shared or "writable" not in facts
    reasons = {f"write in the folder above {prefix}": is_guarded, **reasons}
    findings = []
    if not root and (needs := [reason for reason, applies in reasons.items() if applies]):
        problem = f"{facts['user'][0]} cannot use sudo, which is needed to {' and '.join(needs)}."
        remedy = (
            "If sudo wants a password, add `-- --ask-become-pass`. With `prefix: ~/env` in "
            "the spec and a working driver, none is needed."
        )
        findings.append(finding("no-sudo", problem, remedy))
    become = is_guarded and facts["uid"][0] != "0"
    return {"findings": findings, "prefix": prefix, "shared": shared, "become": become}


def _system_findings(facts: Facts, options: Mapping[str, Any]) -> Iterator[FindingFields]:
    system, machine, glibc = (facts.get(it, [""])[0] for it in ("system", "machine", "glibc"))
    if system not in options["systems"] or machine != "x86_64":
        remedy = f"gpurig provisions x86_64 hosts with {', '.join(options['systems'])}."
        yield finding("unsupported-system", f"It runs {system} on {machine}.", remedy)
    elif drivers.version_numbers(glibc) < drivers.version_numbers(options["glibc"]):
        problem = f"It has glibc {glibc}, and the lock's packages need {options['glibc']}."
        yield finding("glibc-too-old", problem, "Use a later system, or older packages.")


def _folder_findings(facts: Facts) -> Iterator[FindingFields]:
    remedy = "gpurig leaves it alone. Give the spec a `prefix:` elsewhere, or move that folder."
    for folder in facts.get("foreign", ()):
        yield finding("not-ours", f"{folder} exists, and gpurig did not make it.", remedy)
    for folder in facts.get("mounted", ()):
        problem = f"{folder} is a mount point, so it cannot be swapped."
        yield finding("bad-prefix", problem, "Give the spec a `prefix:` within it.")
    for folder in facts.get("within", ()):
        problem = f"The prefix lies within the environment {folder}."
        yield finding("bad-prefix", problem, "Put the two side by side.")


def _disk_findings(
    facts: Facts, environment: Mapping[str, Any], options: Mapping[str, Any]
) -> Iterator[FindingFields]:
    lacking = [it for it in environment["layers"] if it["digest"] not in facts.get("layer", ())]
    roles = {it["role"] for it in lacking}
    # The packed layers of two roles can be on the host together.
    packed = (sum(it["packed_size"] for it in lacking if it["role"] == role) for role in roles)
    needs = {"prefix": sum(sorted(packed)[-2:]), "cuda": 0}
    for layer in lacking:
        slack = layer["files"] * _BLOCK_BYTES // 2
        needs["cuda" if layer["role"] == "cuda" else "prefix"] += layer["size"] + slack
    uses_apt = options["root"] and ("missing" in facts or "python" not in facts)
    needs["system"] = _APT_BYTES * uses_apt + _DRIVER_BYTES * options["driver"]
    needs["tmp"] = _TMP_BYTES
    disks: dict[str, list[int]] = {}
    for line in facts["disk"]:
        purpose, free_kb, staged_kb, mount = line.split(" ", 3)
        need = max(needs[purpose] - 1024 * int(staged_kb), 0)
        disks.setdefault(mount, [1024 * int(free_kb), 0])[1] += need
    for mount, (free, need) in disks.items():
        if need > free:
            problem = f"{mount} has {free / 1e6:,.0f} MB free, and {need / 1e6:,.0f} MB are needed."
            yield finding("disk-full", problem, "Free some space, or choose another `prefix:`.")


def kernel_packages(kernel: str, has_headers: bool, system: Mapping[str, Any]) -> list[str]:
    """Returns the packages that let DKMS build a module.

    `kernel` is the running release, and `has_headers` says whether apt still has its headers. If
    it does not, the current kernel is installed too.
    """
    flavour = re.fullmatch(system["flavour"], kernel)
    name = flavour[1] if flavour else system["usual_flavour"]
    # The unversioned headers follow each kernel upgrade, so that DKMS can build for it.
    if has_headers:
        return [f"linux-headers-{kernel}", *([f"linux-headers-{name}"] if flavour else [])]
    return [f"linux-image-{name}", f"linux-headers-{name}"]


class FilterModule:
    def filters(self) -> dict[str, Any]:
        return {
            "gpurig_judge_system": judge_system,
            "gpurig_judge_access": judge_access,
            "gpurig_kernel_packages": kernel_packages,
            "gpurig_driver_offers": drivers.driver_offers,
            "gpurig_judge_gpus": drivers.judge_gpus,
            "gpurig_judge_simulation": drivers.judge_simulation,
            "gpurig_driver_packages": drivers.driver_packages,
        }
