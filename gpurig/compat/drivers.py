"""Chooses the NVIDIA driver for a host, for `doctor`, `aws-up` and the playbook alike.

The playbook's filter plugin loads this file by its path, because a user's own Ansible need not be
able to import gpurig. So it imports only the standard library, and takes and returns plain data.
"""

import json
import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

# What preflight's survey.sh printed about a host: the values of each fact, by the fact's name.
Facts = Mapping[str, Sequence[str]]
FindingFields = dict[str, str]
# One entry of data/drivers.toml.
Offer = Mapping[str, Any]

_NO_LAST_BRANCH = 999
# The boards of these cards keep their NVSwitches behind a network bridge, where PCI shows none.
_SWITCHED_OFF_THE_BUS = ("b200", "b300")
# The packages that have the driver's version. Others, like nvidia-persistenced, have another.
_DRIVER_PACKAGE = re.compile(
    r"libcuda1|cuda-drivers.*|libnvidia-.*|nvidia-.*(kernel|dkms|smi|utils|driver|alternative).*"
)
_DRIVER_VERSION = re.compile(r"(?:\d+:)?([3-9]\d\d)\.\d")


def finding(code: str, problem: str, remedy: str, severity: str = "error") -> FindingFields:
    """Returns the fields of a `Finding` as a dict, which is how the playbook carries one."""
    return {"code": code, "severity": severity, "problem": problem, "remedy": remedy}


def version_numbers(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", version)]


@cache
def _table() -> dict[str, list[Offer]]:
    return tomllib.loads((Path(__file__).parent / "data/drivers.toml").read_text("utf-8"))


def driver_systems() -> list[str]:
    return list(_table())


def package_branch(name: str, version: str) -> int | None:
    """Returns the driver branch that a package belongs to, or None if it works with any."""
    line = f"{name} {version}"
    return _branch(line) if driver_packages([line]) else None


def driver_offers(system: str) -> list[Offer]:
    """Returns the branches that a system such as debian-12 offers, or none if it is unsupported."""
    return list(_table().get(system, ()))


def first_branch(minimums: Iterable[str | int | None], last: int | None) -> int:
    """Returns the oldest branch that meets every minimum version, but none later than `last`."""
    needed = max((version_numbers(str(it))[0] for it in minimums if it), default=0)
    return min(needed, last or _NO_LAST_BRANCH)


def choose_driver(
    offers: Sequence[Offer],
    first: int,
    last: int | None,
    modules: Iterable[str | None],
    nvswitch: bool = False,
) -> dict[str, Any] | None:
    """Returns the branch from `first` to `last` to install, with its packages, or None.

    `modules` has the kind of kernel module that each card needs, or None where either kind works.
    The distribution's packages are preferred to NVIDIA's, and then the newest branch.
    """
    kinds = {it for it in modules if it} or {"proprietary"}
    if len(kinds) > 1:
        return None
    [kind] = kinds
    fitting = [
        offer
        for offer in offers
        if _in_range(offer["branch"], first, last)
        and kind in offer
        and (not nvswitch or "fabric" in offer)
    ]
    if not fitting:
        return None
    best = max(fitting, key=lambda offer: ("repository" not in offer, offer["branch"]))
    return {
        "branch": best["branch"],
        "repository": best.get("repository"),
        "pinning": best.get("pinning"),
        "last_kernel": best.get("last_kernel"),
        "packages": [*best[kind], *(best["fabric"] if nvswitch else ())],
    }


def judge_gpus(facts: Facts, table: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """Checks a host's cards and driver against the spec, and plans the driver to install.

    `table` is the JSON of `gpurig.host.cards.card_table`. `options` has `gpu` (a card that replaces
    the detected ones), `driver` (whether one may be installed), `offers` (the system's) and
    `secure_boot` (whether DKMS's key is enrolled). The plan's `offer` is None if nothing is to be
    installed, and its `findings` say whether that is a problem.
    """
    known = json.loads(table)
    detected = [known["pci"].get(it, f"10de:{it}") for it in facts.get("pci", ())]
    names = [options["gpu"]] if options["gpu"] else sorted(set(detected))
    cards, findings = _usable_cards(names, known["cards"], options["driver"])
    plan: dict[str, Any] = {"findings": findings, "offer": None, "cards": list(cards)}
    if not cards:
        return plan
    lowest = max((card["lowest"] for card in cards.values()), key=version_numbers)
    last = min((card["last"] for card in cards.values() if card["last"]), default=None)
    loaded = facts.get("driver", [""])[0]
    version = version_numbers(loaded)
    works = version >= version_numbers(lowest) and _in_range(version[0], 0, last)
    fabric = _fabric_findings(facts, detected, loaded if works else None, options["driver"])
    findings += fabric
    if works or fabric:
        return plan
    needed = f"a driver from {lowest}" + (f" to branch {last}" if last else " on")
    if not options["driver"]:
        if loaded:
            problem = f"It has driver {loaded}, and the spec on {', '.join(cards)} needs {needed}."
            findings.append(finding("driver-too-old", problem, "Leave out --no-driver."))
        return plan
    first = max(card["first_branch"] for card in cards.values())
    modules = [card["module"] for card in cards.values()]
    offer = choose_driver(options["offers"], first, last, modules, "nvswitch" in facts)
    if offer is None:
        problem = f"{facts['system'][0]} has no driver for {', '.join(cards)}: it takes {needed}."
        remedy = "Debian 11 and 12 have 470. docs/hosts.md lists the others."
        findings.append(finding("no-driver-available", problem, remedy))
        return plan
    stale = _of_other_branches(facts.get("package", ()), offer["branch"], offer["branch"])
    # A host with no driver loses nothing while the new one waits for its key to be enrolled.
    findings += _obstacles(facts, offer, options["secure_boot"] or not loaded)
    unused = sorted(set(detected) - set(cards))
    limits = {"lowest": version_numbers(lowest)[0], "last": last, "unused": unused}
    return plan | {"offer": offer, "stale": [line.split()[0] for line in stale], **limits}


def judge_simulation(output: str, plan: Mapping[str, Any]) -> list[FindingFields]:
    """Returns an error if `apt-get --simulate` would install a branch that the plan rules out.

    That happens when a distribution makes a branch's packages transitional, so that they pull in a
    later branch.
    """
    planned = re.findall(r"(?m)^Inst (\S+) (?:\[\S+\] )?\((\S+)", output)
    wrong = _of_other_branches([" ".join(pair) for pair in planned], plan["lowest"], plan["last"])
    if not wrong:
        return []
    problem = f"apt would install {wrong[0]}, which does not support {', '.join(plan['cards'])}."
    return [finding("no-driver-available", problem, "Debian 11 and 12 still have 470.")]


def driver_packages(packages: Sequence[str]) -> list[str]:
    """Returns the `name version` lines that name a part of NVIDIA's driver."""
    return [it for it in packages if _DRIVER_PACKAGE.fullmatch(it.split()[0]) and _branch(it)]


def _usable_cards(
    names: Sequence[str], table: Mapping[str, Any], for_driver: bool
) -> tuple[dict[str, Any], list[FindingFields]]:
    """Returns the table's rows for the cards that the spec runs on, and a finding for each other.

    The findings are only warnings if any card is usable, since another may just drive the screen.
    """
    cards = {name: table[name] for name in names if name in table and not table[name]["code"]}
    findings = []
    for name in (name for name in names if name not in cards):
        if name in table:
            remedy = f"`gpurig check --spec SPEC --gpu {name}` gives the nearest change that works."
            code, problem = table[name]["code"], table[name]["problem"]
        else:
            remedy = "Name it with --gpu, as in sm_86."
            code, problem = "unknown-gpu", f"gpurig does not know the card {name}."
        stops = not cards and (name in table or for_driver)
        findings.append(finding(code, problem, remedy, "error" if stops else "warning"))
    if not names and for_driver:
        remedy = "Name one with --gpu, or skip the driver with --no-driver."
        findings.append(finding("no-gpu", "It has no NVIDIA card.", remedy))
    return cards, findings


def _fabric_findings(
    facts: Facts, detected: Sequence[str], working: str | None, stops: bool
) -> list[FindingFields]:
    """Returns a finding if NVSwitch needs a fabric manager that the playbook will not install.

    `working` is the version of a driver that is to be left alone.
    """
    if "nv-fabricmanager" in facts.get("program", ()):
        return []
    if sum(name in _SWITCHED_OFF_THE_BUS for name in detected) > 1:
        problem = "An HGX B200 or B300 needs the fabric manager and the NVLink subnet manager."
        remedy = "Install `nvidia-open` and `nvlink5` from NVIDIA's repository, and run this again."
    elif working and "nvswitch" in facts:
        problem = "It has NVSwitch and no fabric manager, so CUDA would fail with error 802."
        remedy = f"Install nvidia-fabricmanager {working}, the driver's version, and enable it."
    else:
        return []
    return [finding("fabric-manager", problem, remedy, "error" if stops else "warning")]


def _obstacles(facts: Facts, offer: Offer, accepts_dkms: bool) -> list[FindingFields]:
    """Returns what would stop a driver from apt from working on this host."""
    findings = []
    kernel, last_kernel = facts.get("kernel", [""])[0], offer["last_kernel"]
    if last_kernel and version_numbers(kernel)[:2] > version_numbers(last_kernel):
        problem = f"Driver {offer['branch']} does not build for Linux {kernel}."
        remedy = f"Boot Linux {last_kernel} or earlier, such as Ubuntu 24.04's linux-generic 6.8."
        findings.append(finding("no-driver-available", problem, remedy))
    if "secure_boot" in facts and not accepts_dkms:
        problem = (
            "Secure Boot is on, so the kernel may refuse the module that would replace its own."
        )
        remedy = "Turn it off. Or enrol DKMS's key, and add `-- -e preflight_key_enrolled=true`."
        findings.append(finding("secure-boot", problem, remedy))
    if "runfile" in facts:
        problem = "Its driver does not suit, and came from a runfile, which apt cannot replace."
        findings.append(finding("driver-from-runfile", problem, "Run `sudo nvidia-uninstall`."))
    return findings


def _of_other_branches(packages: Sequence[str], first: int, last: int | None) -> list[str]:
    return [it for it in driver_packages(packages) if not _in_range(_branch(it), first, last)]


def _in_range(branch: int, first: int, last: int | None) -> bool:
    return first <= branch <= (last or _NO_LAST_BRANCH)


def _branch(package: str) -> int:
    """Returns the branch in a `name version` line, or 0 if the version is not a driver's."""
    version = _DRIVER_VERSION.match(package.partition(" ")[2])
    return int(version[1]) if version else 0
