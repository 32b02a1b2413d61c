"""The table of EC2's GPU instance types, and the rules for choosing among them."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from pathlib import Path

from gpurig.compat.cards import canonical_card, capability, card
from gpurig.findings import BadInput


@dataclass(frozen=True)
class InstanceType:
    name: str
    card: str
    gpus: int
    vcpus: int

    def __str__(self) -> str:
        return f"{self.name} ({self.gpus} x {self.card.upper()})"


@cache
def instance_types() -> dict[str, InstanceType]:
    """Returns every known type by name, in order of preference."""
    families = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
    return {
        name: InstanceType(name, canonical_card(name) or name, *counts)
        for family, sizes in families.items()
        for size, counts in sizes.items()
        for name in [f"{family}.{size}"]
    }


def named_type(typed: str) -> InstanceType:
    """Returns the type that a value of --type means, or raises BadInput with a suggestion."""
    known, name = instance_types(), typed.strip().lower()[:60]
    if name in known:
        return known[name]
    of_that_kind = [it for it in known if name in (it.partition(".")[0], known[it].card)]
    guess = of_that_kind or get_close_matches(name, known, n=1, cutoff=0.8)
    families = ", ".join(dict.fromkeys(it.partition(".")[0] for it in known))
    raise BadInput.of(
        "bad-flag",
        f"--type {typed[:60]!r} is not a GPU instance type that gpurig knows.",
        f"Did you mean {guess[0]}?" if guess else f"The families are {families}.",
    )


def suitable_types(types: Sequence[InstanceType], gpus: Sequence[str]) -> list[InstanceType]:
    """Returns the types with one of these cards, then those of the same compute capability."""
    capabilities = {capability(name) for name in gpus if card(name)}
    same_card = [it for it in types if not gpus or it.card in gpus]
    return list(
        dict.fromkeys(same_card + [it for it in types if capability(it.card) in capabilities])
    )


def nearest_first(
    wanted: InstanceType, types: Sequence[InstanceType], gpus: Sequence[str]
) -> list[InstanceType]:
    """Sorts types as substitutes for `wanted`: first by having one of `gpus`, then by size."""

    def distance(other: InstanceType) -> tuple[int, ...]:
        return (
            other.card not in gpus,
            abs(other.gpus - wanted.gpus),
            abs(other.vcpus - wanted.vcpus),
            abs(capability(other.card) - capability(wanted.card)),
        )

    return sorted(types, key=distance)
