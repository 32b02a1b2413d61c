"""Judges a host's cards against the spec, and chooses their driver. Does no I/O."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

Found = Mapping[str, Sequence[str]]
Finding = dict[str, str]
# Parts that carry the driver's own version. nvidia-persistenced and others have theirs.
_DRIVER_PACKAGE = re.compile(
    r"libcuda1|cuda-drivers.*|libnvidia-.*|nvidia-.*(kernel|dkms|smi|utils|driver|alternative).*"
)
_DRIVER_VERSION = re.compile(r"(?:\d+:)?([3-9]\d\d)\.\d")


def _finding(code: str, problem: str, remedy: str, severity: str = "error") -> Finding:
    return {"code": code, "severity": severity, "problem": problem, "remedy": remedy}


def _numbers(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", version)]


def judge_gpus(found: Found, table: str, wants: Mapping[str, Any]) -> dict[str, Any]:
    """`table` is gpurig's cards.json. `wants` has `gpu`, `driver`, `offers` and `secure_boot`."""
    known = json.loads(table)
    ids = found.get("pci", ())
    names = [wants["gpu"]] if wants["gpu"] else [known["pci"].get(it, f"10de:{it}") for it in ids]
    cards, findings = _usable(sorted(set(names)), known["cards"], wants["driver"])
    plan: dict[str, Any] = {"findings": findings, "offer": None, "cards": list(cards)}
    if not cards:
        return plan
    lowest = max((card["lowest"] for card in cards.values()), key=_numbers)
    last = min((card["last"] for card in cards.values() if card["last"]), default=None)
    working = found.get("driver", [""])[0]
    if working and _numbers(working) >= _numbers(lowest) and _numbers(working)[0] <= (last or 999):
        return plan
    needed = f"a driver from {lowest}" + (f" to branch {last}" if last else " on")
    if not wants["driver"]:
        if working:
            problem = f"It has driver {working}, and the spec on {', '.join(cards)} needs {needed}."
            findings.append(_finding("driver-too-old", problem, "Leave out --no-driver."))
        return plan
    offer = _best_offer(wants["offers"], list(cards.values()), last, "nvswitch" in found)
    if offer is None:
        problem = f"{found['system'][0]} has no driver for {', '.join(cards)}: it takes {needed}."
        remedy = "Debian 11 and 12 have 470. docs/hosts.md lists the others."
        findings.append(_finding("no-driver-available", problem, remedy))
        return plan
    findings += _obstacles(found, wants)
    stale = _outside(found.get("package", ()), offer["branch"], offer["branch"])
    limits = {"lowest": _numbers(lowest)[0], "last": last}
    return plan | {"offer": offer, "stale": [line.split()[0] for line in stale], **limits}


def _usable(
    names: Sequence[str], table: Mapping[str, Any], for_driver: bool
) -> tuple[dict[str, Any], list[Finding]]:
    """A card that only drives the screen must not stop a host whose other card fits."""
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
        findings.append(_finding(code, problem, remedy, "error" if stops else "warning"))
    if not names and for_driver:
        remedy = "Name one with --gpu, or skip the driver with --no-driver."
        findings.append(_finding("no-gpu", "It has no NVIDIA card.", remedy))
    return cards, findings


def _best_offer(
    offers: Sequence[Mapping[str, Any]], cards: Sequence[Any], last: int | None, nvswitch: bool
) -> dict[str, Any] | None:
    modules = {card["module"] for card in cards} - {None}
    kind = "open" if modules == {"open"} else "proprietary"
    first = max(card["first_branch"] for card in cards)
    fitting = [
        offer
        for offer in offers
        if first <= offer["branch"] <= (last or 999)
        and len(modules) < 2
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
        "packages": [*best[kind], *(best["fabric"] if nvswitch else ())],
    }


def _obstacles(found: Found, wants: Mapping[str, Any]) -> list[Finding]:
    findings = []
    if "secure_boot" in found and not wants["secure_boot"]:
        problem = "Secure Boot is on, so the kernel would refuse the module that DKMS builds."
        remedy = "Turn it off. Or enrol DKMS's key, and add `-- -e preflight_key_enrolled=true`."
        findings.append(_finding("secure-boot", problem, remedy))
    if "runfile" in found:
        problem = "Its driver does not suit, and came from a runfile, which apt cannot replace."
        findings.append(_finding("driver-from-runfile", problem, "Run `sudo nvidia-uninstall`."))
    return findings


def _outside(packages: Sequence[str], first: int, last: int | None) -> list[str]:
    """Those of the `name version` lines that are parts of a driver of another branch."""
    return [it for it in driver_packages(packages) if not first <= _branch(it) <= (last or 999)]


def driver_packages(packages: Sequence[str]) -> list[str]:
    return [it for it in packages if _DRIVER_PACKAGE.fullmatch(it.split()[0]) and _branch(it)]


def _branch(package: str) -> int:
    version = _DRIVER_VERSION.match(package.partition(" ")[2])
    return int(version[1]) if version else 0


def judge_simulation(output: str, plan: Mapping[str, Any]) -> list[Finding]:
    """A distribution can turn a branch's packages into a road to a later one."""
    planned = re.findall(r"(?m)^Inst (\S+) (?:\[\S+\] )?\((\S+)", output)
    wrong = _outside([" ".join(pair) for pair in planned], plan["lowest"], plan["last"])
    if not wrong:
        return []
    problem = f"apt would install {wrong[0]}, which does not support {', '.join(plan['cards'])}."
    return [_finding("no-driver-available", problem, "Debian 11 and 12 still have 470.")]


def kernel_packages(kernel: str, has_headers: bool, system: Mapping[str, Any]) -> list[str]:
    """`kernel` is the running one, and `has_headers` says whether apt still has its headers."""
    flavour = re.fullmatch(system["flavour"], kernel)
    name = flavour[1] if flavour else system["usual_flavour"]
    # The unversioned headers follow each kernel upgrade, so that DKMS can build for it.
    if has_headers:
        return [f"linux-headers-{kernel}", *([f"linux-headers-{name}"] if flavour else [])]
    return [f"linux-image-{name}", f"linux-headers-{name}"]


class FilterModule:
    def filters(self) -> dict[str, Any]:
        return {
            "gpurig_judge_gpus": judge_gpus,
            "gpurig_judge_simulation": judge_simulation,
            "gpurig_driver_packages": driver_packages,
            "gpurig_kernel_packages": kernel_packages,
        }
