"""Runs all of the audit's rules on a subject, and gathers the findings and verdicts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from gpurig.audit.judging.drivers import DriverJudge
from gpurig.audit.judging.kernels import PackageJudge, Verdict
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
    """A card on which the subject can run."""

    card: Card
    # Whether the driver must first compile some package's PTX for the card.
    needs_jit: bool
    lowest_driver: str


@dataclass(frozen=True)
class Audit:
    """The result of an audit."""

    cards: Sequence[Card]
    findings: list[Finding]
    # The files that hold GPU code, by path.
    files: dict[str, Binary]
    # The verdicts by package name, and then by card name.
    verdicts: dict[str, dict[str, Verdict]]
    supported: list[Support]
    lowest_driver: str | None


def audit(subject: Subject, cards: Sequence[Card] = (), driver: str | None = None) -> Audit:
    """Judge a subject against the cards and the driver.

    With no cards, one card of each compute capability is tried, and it is an error only if none of
    them works. With no driver, each card gets the newest driver that supports it.
    """
    system = System(subject)
    kernels, runtimes = PackageJudge(system), DriverJudge(system)
    findings = [*driver_library_findings(system, driver), *runtimes.requirement_findings()]
    findings += driver_rules.card_findings(Stack(gpus=_known_names(cards), driver=driver))
    findings += (
        runtimes.findings(driver, cards) if driver else _newest_driver_findings(runtimes, cards)
    )
    verdicts: dict[str, dict[str, Verdict]] = {package: {} for package in kernels.packages}
    for gpu in cards or _every_capability():
        compiled: list[str] = []
        for package, row in verdicts.items():
            result = kernels.judge(package, gpu, driver or _last_driver(gpu))
            row[gpu.name] = result.verdict
            findings += result.findings if cards else ()
            compiled += [package] if result.driver else ()
        findings += [_slow_start(gpu, compiled)] if cards and compiled else ()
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
    gpu: Card, kernels: PackageJudge, runtimes: DriverJudge, driver: str | None
) -> Support | None:
    """Return how the subject runs on one card, or None if it cannot."""
    results = [kernels.judge(it, gpu, driver or _last_driver(gpu)) for it in kernels.packages]
    findings = [finding for result in results for finding in result.findings]
    if driver:
        findings += driver_rules.card_findings(Stack(gpus=_known_names([gpu]), driver=driver))
        findings += runtimes.findings(driver, [gpu])
    lowest = runtimes.lowest(gpu, [it.driver for it in results if it.driver])
    if has_errors(findings) or lowest is None:
        return None
    return Support(gpu, any(it.driver for it in results), lowest)


def _newest_driver_findings(runtimes: DriverJudge, cards: Sequence[Card]) -> Iterator[Finding]:
    """Yield the driver findings that remain when each card has the newest driver it can have."""
    for gpu in cards:
        if last := _last_driver(gpu):
            yield from runtimes.findings(last, [gpu], why=f", the last for {gpu}")
        elif runtimes.lowest(gpu) is None:
            problem = f"With no driver does {gpu} meet the image's NVIDIA_REQUIRE variables."
            yield Finding("unmet-requirement", "error", problem, "Use a card that they allow.")


def _slow_start(gpu: Card, packages: list[str]) -> Finding:
    return Finding(
        "jit-needed",
        "warning",
        f"For {gpu}, the driver must first compile the PTX of {short_list(packages)}. That can "
        "take minutes.",
        "To pay for it once, keep CUDA_CACHE_PATH on a volume and raise CUDA_CACHE_MAXSIZE.",
    )


def _every_capability() -> list[Card]:
    capabilities = sorted({sm for sm, _ in load_table("cards")["chip"].values()})
    return [known for sm in capabilities if (known := card(f"sm_{sm}"))]


def _last_driver(gpu: Card) -> str | None:
    return str(gpu.last_driver) if gpu.last_driver else None


def _known_names(cards: Sequence[Card]) -> tuple[str, ...]:
    """Return the names of the cards that are in the compatibility tables."""
    return tuple(it.name for it in cards if card(it.name))


def _printable(finding: Finding) -> Finding:
    remedy = finding.remedy or "Use a driver branch that supports the card: see `gpurig check`."
    return replace(finding, problem=printable(finding.problem), remedy=printable(remedy))
