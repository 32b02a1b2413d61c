"""NVIDIA's cards: their properties, the names that they go by, and the code that runs on them.

A card's canonical name is its key in the table, such as k80, or a compute capability, such as
sm_37. Compute capabilities are written as integers, so 37 stands for 3.7.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from gpurig.compat.tables import load_derived, load_table

_ARCHITECTURE = re.compile(
    r"(?:(?:sm|compute|cc)[_ -]?([1-9][0-9]?)\.?|([1-9][0-9]?)\.)([0-9])[af]?"
)
_INSTANCE_TYPE = re.compile(r"(?:ml\.)?([a-z0-9-]+)\.(?:[0-9]*xlarge|metal)")
_BRANDS = ("rtx", "gtx", "gt")

# Words that can be dropped from a card's name, because none of them changes its architecture.
# Any other extra word makes the card unknown.
_NOISE_WORD = re.compile(
    r"[0-9]{1,2}x|x[0-9]{1,2}|[0-9]{1,3}[gqce]b?|hbm[0-9]?e?|gddr[0-9]x?|sxm[0-9]?|nvl[0-9]*|"
    r"mig|pg50[0-9]|2[01][0-9]|hgx|dgxs?|fhhl|cnx|ls|lc|ac|active|sff|oem|lhr|"
    r"fe|oc|v?2|refresh|with|design|mobile|notebook|embedded|edition|generation|gpus?|founders|"
    r"collectors|mac|server|workstation|graphics|card|tensor|core|corporation|gaming|asus|msi|"
    r"evga|gigabyte|zotac|pny|palit|gainward|aorus|rog|strix|tuf|ventus|trio|ftw3|"
    r"kepler|volta|turing|ampere|lovelace|hopper"
)
# Text that is dropped before the name is split into words, because it can be part of a word or
# span several.
_NOISE_ANYWHERE = re.compile(
    r"nvidia|tesla|geforce|grid|quadro|laptop|max.?q|pci.?e|(?<=00)sxm[0-9]?|lite hash rate|"
    r"\b[0-9]g\.[0-9]+gb|"
    r"\brev\b\.? ?\w+|"
    r"\((?:r|tm|uuid[^)]*)\)|(?<![0-9a-z])[0-9]{1,3} ?g(?:i?b)?\b(?!\.)"
)
# lspci prints the chip and then the card's name in brackets, as in "GK210GL [Tesla K80]".
_PCI_LISTING = re.compile(r"\b[a-z]{2}[0-9]{2}[0-9b][a-z]{0,4}(?: / [\w-]+)? \[([^\]/]+)")
_WORKSTATION = re.compile(r"(?:rtx)?a?([0-9]{1,2}00[de]?|5880)")
LONGEST_NAME = 200


@dataclass(frozen=True)
class Card:
    """A model of GPU, with its compute capability and the driver branches that support it."""

    name: str
    generation: str
    capability: int
    # The compute capabilities of other chips that were sold under the same name.
    other_capabilities: tuple[int, ...]
    first_driver: int
    # The first branch whose changelog names the card. It is never before `first_driver`.
    first_listed: int
    last_driver: int | None
    kernel_module: str | None

    def __str__(self) -> str:
        code = f"sm_{self.capability}"
        return f"{self.name} ({self.generation}{'' if self.name == code else f', {code}'})"


@cache
def card(name: str) -> Card | None:
    """Return the card with this canonical name, or None if the tables do not have it."""
    chips = load_table("cards")["chip"]
    if name.startswith("sm_"):
        listed, facts = 0, [chip for chip in chips.values() if chip[0] == capability(name)]
    else:
        row = load_derived("cards")["cards"].get(name, {"chips": []})
        listed, facts = row.get("listed", 0), [chips[chip] for chip in row["chips"]]
    if not facts:
        return None
    usual = facts[0][0]
    generations = load_table("cards")["generation"]
    generation = generations[max((low for low in generations if int(low) <= usual), key=int)]
    first = min(branch for sm, branch in facts if sm == usual)
    return Card(
        name=name,
        generation=generation["name"],
        capability=usual,
        other_capabilities=tuple(sorted({sm for sm, _ in facts} - {usual})),
        first_driver=first,
        first_listed=max(first, listed),
        last_driver=generation.get("last"),
        kernel_module=generation.get("module"),
    )


def capability(name: str) -> int:
    """Return the compute capability of the card with this canonical name, such as 37 for k80."""
    if name.startswith("sm_"):
        return int(name.removeprefix("sm_"))
    return int(load_table("cards")["chip"][load_derived("cards")["cards"][name]["chips"][0]][0])


def card_names() -> list[str]:
    """Return the canonical name of every card in the table."""
    return list(load_derived("cards")["cards"])


def canonical_card(typed: str) -> str | None:
    """Return the canonical name for text such as "Tesla K80", "p2.xlarge" or "3.7", or None."""
    known, text = load_derived("cards")["cards"], typed.strip().lower()
    if architecture := _ARCHITECTURE.fullmatch(text):
        return f"sm_{architecture[1] or architecture[2]}{architecture[3]}"
    if instance := _INSTANCE_TYPE.fullmatch(text):
        key = load_table("cards")["instance_family"].get(instance[1], "")
    else:
        key = card_key(text)
    # Users often omit the brand or write the wrong one, as in 1080ti and GTX 3090.
    model = re.sub(r"^(rtx|gtx|gt)", "", key)
    guesses = [brand + model for brand in _BRANDS if len(model) > 2] + [model]
    for guess in (key, *guesses):
        if (name := load_table("cards")["alias"].get(guess, guess)) in known:
            return str(name)
    return None


def card_with_pci_id(device: int) -> str | None:
    """Return the canonical name of the card with this NVIDIA PCI device ID, or None."""
    return load_derived("cards")["pci"].get(f"{device:04x}")  # type: ignore[no-any-return]


def card_key(name: str) -> str:
    """Reduce a card's name to the form of the table's keys, such as k80 for "NVIDIA Tesla K80"."""
    text = name[:LONGEST_NAME].lower()
    if listing := _PCI_LISTING.search(text):
        text = listing[1]
    words = re.findall(r"[a-z0-9.]+", _NOISE_ANYWHERE.sub(" ", text))
    kept = [word for word in words if not _NOISE_WORD.fullmatch(word)]
    # A generation's name matters only where two cards share a name: "Pascal" tells the two
    # TITAN X cards apart, and "Ada" and "Blackwell" do the same for the RTX 6000 cards.
    if not "".join(kept).startswith(("titanx", "gtxtitanx")):
        kept = [word for word in kept if word not in ("pascal", "maxwell")]
    key = "".join(kept)
    if "quadro" in text and key[:1].isdigit():
        return f"quadro{key}"
    if (bare := key.replace("ada", "")) != key and (model := _WORKSTATION.fullmatch(bare)):
        return f"rtx{model[1]}ada"
    bare = re.sub("pro|blackwell", "", key)
    if bare != key and (model := _WORKSTATION.fullmatch(bare)):
        return f"rtxpro{model[1]}"
    return key.replace("blackwell", "")


def has_code_for(card_capability: int, sass: Iterable[int], ptx: Iterable[int]) -> bool:
    """Return whether a card can run machine code (`sass`) or PTX built for these capabilities.

    Machine code also runs on later minor versions of the same major version. PTX runs on every
    later card.
    """
    return any(
        built // 10 == card_capability // 10 and built <= card_capability for built in sass
    ) or any(built <= card_capability for built in ptx)


def code_in_flags(flags: str) -> tuple[list[int], list[int]]:
    """Return the capabilities with machine code and those with PTX in "sm_37 sm_70 compute_70"."""
    sass, ptx = (
        sorted({int(number) for number in re.findall(rf"{kind}_(\d+)", flags)})
        for kind in ("sm", "compute")
    )
    return sass, ptx
