"""Evaluates NVIDIA_REQUIRE_*, which NVIDIA's runtime checks before it starts a container."""

import operator
import re
from collections.abc import Mapping

from gpurig.audit.judging.drivers import cuda_of_driver
from gpurig.compat.cards import Card
from gpurig.versions import numbers, series

_VERSION = r"[0-9]{1,9}(?:\.[0-9]{1,9}){0,5}"
_RULE = re.compile(rf"(cuda|driver|arch)(!?=|[<>]=?)({_VERSION})|(brand)(!?=)(\w+)", re.I | re.A)
_OPERATORS = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
# What NVML may call a card's brand, by the start of its name. The first that matches counts.
_BRANDS = {
    r"sm_": None,
    r"(?:gtx)?titan": ("titan", "titanrtx", "geforce"),
    r"gtx?[0-9]|rtx[2-5]0[5-9]0|mx[0-9]": ("geforce", "geforcertx"),
    r"[kmpvtahlb][0-9]{1,2}(?![0-9])|[pvahb][128]00$": ("tesla", "nvidia"),
    r"": None,
}
_NEWEST_OF_A_BRANCH = 9999


def requirements(environment: Mapping[str, str]) -> dict[str, str]:
    if environment.get("NVIDIA_DISABLE_REQUIRE", "").lower() in ("1", "t", "true"):
        return {}
    found = {
        name: value
        for name, value in environment.items()
        if name.startswith("NVIDIA_REQUIRE_") and not name.startswith("NVIDIA_REQUIRE_JETPACK")
    }
    # The runtime takes such an image for one of NVIDIA's early ones.
    version = environment.get("CUDA_VERSION", "")
    if not found.get("NVIDIA_REQUIRE_CUDA") and re.fullmatch(_VERSION, version):
        found["CUDA_VERSION"] = f"cuda>={series(version)}"
    return found


def is_valid(expression: str) -> bool:
    return all(_RULE.fullmatch(rule) for rules in _alternatives(expression) for rule in rules)


def holds(expression: str, driver: str, card: Card | None) -> bool:
    """What is not known of the card is taken to suit. The expression must be valid."""
    alternatives = _alternatives(expression)
    return not alternatives or any(
        all(_rule_holds(rule, driver, card) for rule in rules) for rules in alternatives
    )


def drivers_named(expression: str) -> list[str]:
    return re.findall(rf"driver>?=({_VERSION})", expression)


def _alternatives(expression: str) -> list[list[str]]:
    """A space is "or", and a comma "and"."""
    return [list(filter(None, it.split(","))) for it in expression.split(" ") if it]


def _rule_holds(rule: str, driver: str, card: Card | None) -> bool:
    parsed = _RULE.fullmatch(rule.lower())
    assert parsed
    key, symbol, value = filter(None, parsed.groups())
    compare = _OPERATORS[symbol]
    if key == "brand":
        brands = card and next(it for start, it in _BRANDS.items() if re.match(start, card.name))
        return not brands or any(compare(brand, value) for brand in brands)
    if key == "arch":
        return card is None or compare(
            _padded(divmod(card.capability, 10)), _padded(numbers(value))
        )
    actual = numbers(cuda_of_driver(driver) if key == "cuda" else driver)
    if len(actual) == 1:
        actual = (*actual, _NEWEST_OF_A_BRANCH)
    return bool(compare(_padded(actual), _padded(numbers(value))))


def _padded(version: tuple[int, ...]) -> tuple[int, ...]:
    return version + (0,) * (6 - len(version))
