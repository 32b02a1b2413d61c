"""What a driver can do, by the tables."""

from functools import cache

from gpurig.compat.cuda import cuda_release, cuda_releases, driver_branches
from gpurig.versions import newest_of, numbers

# From PTX ISA 7.0 and CUDA 11.0 on, the two go in step, four apart.
_CUDA_OF_ISA = {43: "7.5", 50: "8.0", 60: "9.0", 61: "9.1", 62: "9.2", 63: "10.0", 64: "10.1"}
_CUDA_OF_ISA |= {65: "10.2", 86: "12.7", 87: "12.8", 88: "12.9"}
# No toolkit was released for it.
_DRIVER_OF_12_7 = "565"


def reaches(driver: str, needed: str) -> bool:
    """A branch alone, such as 470, stands for its newest release."""
    return newest_of(driver) >= numbers(needed)


def cuda_of_isa(isa: int) -> str:
    return _CUDA_OF_ISA.get(isa) or (f"{isa // 10 + 4}.{isa % 10}" if isa >= 70 else "7.0")


def driver_to_compile(isa: int) -> str:
    """The first that can JIT this PTX. Minor-version compatibility does not extend to that."""
    cuda = cuda_of_isa(isa)
    if cuda == "12.7":
        return _DRIVER_OF_12_7
    known = cuda_release(cuda)
    return known.full_driver if known and known.full_driver else beyond_the_tables()


def driver_to_run(cuda: str) -> str:
    if known := cuda_release(cuda) or cuda_release(f"{numbers(cuda)[0]}.0"):
        return known.lowest_driver
    is_ancient = numbers(cuda) < numbers(cuda_releases()[0])
    return str(driver_branches()[0]) if is_ancient else beyond_the_tables()


def beyond_the_tables() -> str:
    return str(driver_branches()[-1] + 1)


@cache
def cuda_of_driver(driver: str) -> str:
    """What nvidia-smi shows as its CUDA version."""
    shown = {"0.0": "0", "12.7": _DRIVER_OF_12_7}
    for release in cuda_releases():
        known = cuda_release(release)
        shown[release] = known.full_driver if known and known.full_driver else beyond_the_tables()
    reached = (cuda for cuda, first in shown.items() if numbers(first)[0] <= numbers(driver)[0])
    return max(reached, key=numbers)
