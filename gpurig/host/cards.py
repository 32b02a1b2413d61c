"""How a spec fares on every known card, as a table that the playbook can read without gpurig."""

import runpy
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import yaml

from gpurig import shipped
from gpurig.compat.cards import card, card_names
from gpurig.compat.rules import faults
from gpurig.compat.stack import Stack, driver_range
from gpurig.compat.tables import load_derived
from gpurig.findings import Finding
from gpurig.image.oci import json_bytes
from gpurig.versions import numbers


def card_table(stack: Stack, further: Iterable[str] = ()) -> bytes:
    """`further` names cards such as sm_37, which stand for no one product."""
    rows = {name: _row(stack, name) for name in {*card_names(), *further} if card(name)}
    return json_bytes({"pci": load_derived("cards")["pci"], "cards": rows})


def _row(stack: Stack, name: str) -> dict[str, Any]:
    on_card = replace(stack, gpus=(name,))
    [known], (lowest, last) = on_card.cards, driver_range(on_card)
    error = next((it for it in faults(on_card) if it.severity == "error"), None)
    return {
        "code": error and error.code,
        "problem": error and error.problem,
        "lowest": lowest,
        "last": last,
        "first_branch": min(max(numbers(str(lowest))[0], known.first_listed), last or 999),
        "module": known.kernel_module,
    }


def driver_findings(stack: Stack, name: str, system: str) -> list[Finding]:
    """What preflight would say of a bare host with this card and system, such as debian-12."""
    judge = runpy.run_path(str(shipped.ANSIBLE / "roles/plugins/filter_plugins/gpurig_driver.py"))[
        "judge_gpus"
    ]
    data = yaml.safe_load((shipped.ANSIBLE / "roles/preflight/vars/main.yml").read_text())
    offers = data["preflight_systems"].get(system, {}).get("drivers", [])
    wants = {"gpu": name, "driver": True, "offers": offers, "secure_boot": False}
    judged = judge({"system": [system]}, card_table(stack, [name]).decode(), wants)
    return [Finding(**finding) for finding in judged["findings"]]
