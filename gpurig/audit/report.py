"""Puts the rules together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from gpurig.audit.judging.drivers import DriverJudge
from gpurig.audit.judging.kernels import CardJudge, Verdict
from gpurig.audit.judging.libraries import driver_library_findings, library_findings
from gpurig.audit.judging.system import System
from gpurig.audit.model import Binary
from gpurig.audit.names import short_list
from gpurig.audit.tree import Subject
from gpurig.compat import rules as driver_rules
from gpurig.compat.cards import Card, card
from gpurig.compat.stack import Stack
from gpurig.compat.tables import load_table
from gpurig.findings import Finding, by_severity, has_errors
from gpurig.versions import numbers


@dataclass(frozen=True)
class Support:
    card: Card
    # Whether any package has to be compiled for it first.
    needs_jit: bool
    lowest_driver: str


@dataclass(frozen=True)
class Audit:
    cards: Sequence[Card]
    findings: list[Finding]
    # Those with GPU code.
    files: dict[str, Binary]
    # By package, then by card.
    verdicts: dict[str, dict[str, Verdict]]
    supported: list[Support]
    lowest_driver: str | None


def audit(subject: Subject, cards: Sequence[Card] = (), driver: str | None = None) -> Audit:
    """With no cards, it tries one of each compute capability, and none of them can fail it."""
    system = System(subject)
    kernels, runtimes = CardJudge(system), DriverJudge(system)
    findings = [*driver_library_findings(system, driver), *runtimes.requirement_findings()]
    findings += driver_rules.card_findings(Stack(gpus=_tabled(cards), driver=driver))
    findings += runtimes.findings(driver, cards) if driver else _at_last_drivers(runtimes, cards)
    verdicts: dict[str, dict[str, Verdict]] = {package: {} for package in kernels.packages}
    for one in cards or _every_capability():
        compiled: list[str] = []
        for package, row in verdicts.items():
            result = kernels.judge(package, one, driver or _last_driver(one))
            row[one.name] = result.verdict
            findings += result.findings if cards else ()
            compiled += [package] if result.driver else ()
        findings += [_slow_start(one, compiled)] if cards and compiled else ()
    findings += library_findings(system)

    tried = (_support(it, kernels, runtimes, driver) for it in cards or _every_capability())
    supported = [it for it in tried if it and verdicts]
    if not verdicts:
        problem = "No file holds GPU kernels, so nothing was judged against a card."
        remedy = "If it should use a GPU, see whether a build for the CPU alone was installed."
        findings.append(Finding("no-gpu-code", "warning", problem, remedy))
    elif not cards and not supported:
        problem = "No card can run all of it" + (f" with driver {driver}." if driver else ".")
        findings.append(Finding("no-card", "error", problem, "Give --gpu to see what stops one."))
    lowest = min((it.lowest_driver for it in supported), key=numbers, default=None)
    return Audit(
        cards,
        by_severity(map(_printable, dict.fromkeys(findings))),
        {path: binary for path, binary in system.files.items() if binary.builds},
        verdicts,
        supported,
        runtimes.lowest(None) if runtimes.asks_anything and not verdicts else lowest,
    )


def printable(text: str) -> str:
    """Escape control characters, so that a name in an untrusted image cannot steer the terminal."""
    return "".join(it if it.isprintable() else ascii(it)[1:-1] for it in text)


def _support(
    one: Card, kernels: CardJudge, runtimes: DriverJudge, driver: str | None
) -> Support | None:
    results = [kernels.judge(it, one, driver or _last_driver(one)) for it in kernels.packages]
    findings = [finding for result in results for finding in result.findings]
    if driver:
        findings += driver_rules.card_findings(Stack(gpus=_tabled([one]), driver=driver))
        findings += runtimes.findings(driver, [one])
    lowest = runtimes.lowest(one, [it.driver for it in results if it.driver])
    if has_errors(findings) or lowest is None:
        return None
    return Support(one, any(it.driver for it in results), lowest)


def _at_last_drivers(runtimes: DriverJudge, cards: Sequence[Card]) -> Iterator[Finding]:
    for one in cards:
        if last := _last_driver(one):
            yield from runtimes.findings(last, [one], why=f", the last for {one}")
        elif runtimes.lowest(one) is None:
            problem = f"With no driver does {one} meet the image's NVIDIA_REQUIRE variables."
            yield Finding("unmet-requirement", "error", problem, "Use a card that they allow.")


def _slow_start(one: Card, packages: list[str]) -> Finding:
    return Finding(
        "jit-needed",
        "warning",
        f"For {one}, the driver must first compile the PTX of {short_list(packages)}. That can "
        "take minutes.",
        "To pay for it once, keep CUDA_CACHE_PATH on a volume and raise CUDA_CACHE_MAXSIZE.",
    )


def _every_capability() -> list[Card]:
    capabilities = sorted({sm for sm, _ in load_table("cards")["chip"].values()})
    return [known for sm in capabilities if (known := card(f"sm_{sm}"))]


def _last_driver(one: Card) -> str | None:
    return str(one.last_driver) if one.last_driver else None


def _tabled(cards: Sequence[Card]) -> tuple[str, ...]:
    return tuple(it.name for it in cards if card(it.name))


def _printable(finding: Finding) -> Finding:
    remedy = finding.remedy or "Use a driver branch that supports the card: see `gpurig check`."
    return replace(finding, problem=printable(finding.problem), remedy=printable(remedy))
