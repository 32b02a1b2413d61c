"""What the CUDA runtimes and the image's requirements ask of the driver."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from gpurig.audit import names
from gpurig.audit.judging import drivers, requirements
from gpurig.audit.judging.baked_drivers import compatibility_driver
from gpurig.audit.judging.system import System
from gpurig.audit.judging.wording import some, some_files
from gpurig.compat.cards import Card
from gpurig.compat.cuda import driver_branches
from gpurig.findings import Finding
from gpurig.versions import numbers


class DriverJudge:
    def __init__(self, system: System) -> None:
        self._system = system
        self._requirements = requirements.requirements(system.subject.environment)

    @property
    def asks_anything(self) -> bool:
        return bool(self._runtimes or self._requirements)

    def findings(
        self, driver: str, cards: Sequence[Card | None], why: str = ""
    ) -> Iterator[Finding]:
        """`why` says how the driver came to be chosen."""
        compatible = compatibility_driver(self._system)
        for (cuda, is_vital), paths in self._runtimes.items():
            needed = drivers.driver_to_run(cuda)
            if drivers.reaches(driver, needed):
                continue
            remedy = f"Use a build for CUDA {drivers.cuda_of_driver(driver)} or earlier"
            remedy += "." if why else f", or driver {needed}."
            if can_bridge := compatible and drivers.reaches(compatible, needed) and not why:
                remedy += " The image's cuda-compat may bridge that, on data-centre cards only."
            yield Finding(
                "driver-too-old",
                "error" if is_vital and not can_bridge else "warning",
                f"CUDA {cuda} needs driver {needed} or later, not {driver}{why}. It is in "
                f'{some_files(paths)}. You would see: "CUDA driver version is insufficient for '
                'CUDA runtime version".',
                remedy,
            )
        for name, value in self._valid_requirements.items():
            if not all(requirements.holds(value, driver, card) for card in cards or [None]):
                yield Finding(
                    "driver-too-old"
                    if "cuda>" in value or "driver>" in value
                    else "unmet-requirement",
                    "error",
                    f"The image's {name} asks for {some(value.split())}, which driver "
                    f"{driver}{why}, with CUDA {drivers.cuda_of_driver(driver)}, fails. The "
                    'container would not start: "unsatisfied condition".',
                    "Use a driver and card that meet it, or an image for an earlier CUDA. "
                    "NVIDIA_DISABLE_REQUIRE=true only turns off the test.",
                )

    def requirement_findings(self) -> Iterator[Finding]:
        for name in sorted(self._requirements.keys() - self._valid_requirements.keys()):
            problem = f"NVIDIA's runtime cannot read the image's {name}: \"invalid expression\"."
            yield Finding("bad-requirement", "error", problem, "Write it like cuda>=10.2.")

    def lowest(self, card: Card | None, needs: Sequence[str] = ()) -> str | None:
        """The first driver that also meets `needs`. None if the card can have no such driver."""
        runtimes = [drivers.driver_to_run(cuda) for cuda, is_vital in self._runtimes if is_vital]
        first = card.first_driver if card else driver_branches()[0]
        floor = max([str(first), *runtimes, *needs], key=numbers)
        values = self._valid_requirements.values()
        steps = {floor, *map(str, driver_branches()), drivers.beyond_the_tables()}
        steps |= {it for value in values for it in requirements.drivers_named(value)}
        for driver in sorted(steps, key=numbers):
            if card and card.last_driver and not drivers.reaches(str(card.last_driver), driver):
                break
            if numbers(driver) >= numbers(floor) and all(
                requirements.holds(value, driver, card) for value in values
            ):
                return driver
        return None

    @cached_property
    def _valid_requirements(self) -> dict[str, str]:
        return {name: it for name, it in self._requirements.items() if requirements.is_valid(it)}

    @cached_property
    def _runtimes(self) -> dict[tuple[str, bool], list[str]]:
        """The files of each CUDA release, and whether they matter."""
        system = self._system
        found: dict[tuple[str, bool], list[str]] = {}
        for path in (it for paths in system.packages.values() for it in paths):
            binary = system.files[path]
            # A missing runtime is a finding of its own, unless something else is to provide it.
            named = system.links[path] if system.subject.is_whole_system else binary.needed
            linked = map(names.runtime_version, [names.loaded_as(path, binary), *named])
            # Kernels with no libcudart beside them have it linked in.
            if cuda := next(filter(None, linked), None) or binary.cuda:
                key = (_release(cuda, binary.cuda), path in system.essential)
                found.setdefault(key, []).append(path)
        return dict(sorted(found.items()))


def _release(runtime: str, compiler: str | None) -> str:
    """From CUDA 11 on, a runtime is named for its major. Only 11.0 needs less than the rest."""
    major = numbers(runtime)[0]
    if major == 11 and compiler and compiler.startswith("11."):
        return compiler
    return runtime if major < 11 else str(major)
