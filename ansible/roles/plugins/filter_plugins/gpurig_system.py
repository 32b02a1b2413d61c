"""Judges what survey.sh found: the system, the folders and the disks. Does no I/O."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

Found = Mapping[str, Sequence[str]]
Finding = dict[str, str]
# Rough needs in bytes, with their downloads.
_APT_BYTES, _DRIVER_BYTES, _TMP_BYTES = 400 * 10**6, 2500 * 10**6, 20 * 10**6
_BLOCK_BYTES = 4096


def _finding(code: str, problem: str, remedy: str, severity: str = "error") -> Finding:
    return {"code": code, "severity": severity, "problem": problem, "remedy": remedy}


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".") if part.isdecimal()]


def judge_system(found: Found, wants: Mapping[str, Any]) -> dict[str, Any]:
    """`wants` has `systems`, `glibc`, `environments`, `root`, `driver` and `containers`."""
    prefix = found["prefix"][0]
    shared = prefix == "/opt/gpurig"
    environment = wants["environments"].get(prefix)
    reasons = {
        f"write in the folder above {prefix}": shared or "writable" not in found,
        "install the driver": wants["driver"],
        "install Docker": wants["containers"],
    }
    findings = list(_system_findings(found, wants))
    if environment is None:
        problem = f"The layers were built for {', '.join(wants['environments'])}, not for {prefix}."
        findings.append(_finding("bad-prefix", problem, "Write the variables with this host."))
    elif not findings:
        findings += _folder_findings(found)
        findings += _disk_findings(found, environment, wants)
    if not wants["root"] and (needs := [reason for reason, holds in reasons.items() if holds]):
        findings.append(
            _finding(
                "no-sudo",
                f"{found['user'][0]} cannot use sudo, which is needed to {' and '.join(needs)}.",
                "If sudo wants a password, add `-- --ask-become-pass`. With `prefix: ~/env` in "
                "the spec and a working driver, none is needed.",
            )
        )
    elif not wants["root"] and (missing := found.get("missing")):
        problem = f"Without sudo, these apt packages cannot be installed: {', '.join(missing)}."
        findings.append(_finding("apt-skipped", problem, "Ask the host's owner.", "warning"))
    become = reasons[f"write in the folder above {prefix}"] and found["uid"][0] != "0"
    return {"findings": findings, "prefix": prefix, "shared": shared, "become": become}


def _system_findings(found: Found, wants: Mapping[str, Any]) -> Iterator[Finding]:
    system, machine, glibc = (found.get(it, [""])[0] for it in ("system", "machine", "glibc"))
    if system not in wants["systems"] or machine != "x86_64":
        remedy = f"gpurig provisions x86_64 hosts with {', '.join(wants['systems'])}."
        yield _finding("unsupported-system", f"It runs {system} on {machine}.", remedy)
    elif _numbers(glibc) < _numbers(wants["glibc"]):
        problem = f"It has glibc {glibc}, and the lock's packages need {wants['glibc']}."
        yield _finding("glibc-too-old", problem, "Use a later system, or older packages.")


def _folder_findings(found: Found) -> Iterator[Finding]:
    remedy = "gpurig leaves it alone. Give the spec a `prefix:` elsewhere, or move that folder."
    for folder in found.get("foreign", ()):
        yield _finding("not-ours", f"{folder} exists, and gpurig did not make it.", remedy)
    for folder in found.get("mounted", ()):
        problem = f"{folder} is a mount point, so it cannot be swapped."
        yield _finding("bad-prefix", problem, "Give the spec a `prefix:` within it.")
    for folder in found.get("within", ()):
        problem = f"The prefix lies within the environment {folder}."
        yield _finding("bad-prefix", problem, "Put the two side by side.")


def _disk_findings(
    found: Found, environment: Mapping[str, Any], wants: Mapping[str, Any]
) -> Iterator[Finding]:
    lacking = [it for it in environment["layers"] if it["digest"] not in found.get("layer", ())]
    needs = {"prefix": max((it["packed_size"] for it in lacking), default=0), "cuda": 0}
    for layer in lacking:
        slack = layer["files"] * _BLOCK_BYTES // 2
        needs["cuda" if layer["role"] == "cuda" else "prefix"] += layer["size"] + slack
    uses_apt = wants["root"] and ("missing" in found or "python" not in found)
    needs["system"] = _APT_BYTES * uses_apt + _DRIVER_BYTES * wants["driver"]
    needs["tmp"] = _TMP_BYTES
    disks: dict[str, list[int]] = {}
    for line in found["disk"]:
        purpose, free_kb, staged_kb, mount = line.split(" ", 3)
        need = max(needs[purpose] - 1024 * int(staged_kb), 0)
        disks.setdefault(mount, [1024 * int(free_kb), 0])[1] += need
    for mount, (free, need) in disks.items():
        if need > free:
            problem = f"{mount} has {free / 1e6:,.0f} MB free, and {need / 1e6:,.0f} MB are needed."
            yield _finding("disk-full", problem, "Free some space, or choose another `prefix:`.")


class FilterModule:
    def filters(self) -> dict[str, Any]:
        return {"gpurig_judge_system": judge_system}
