"""The rules on cards, drivers, CUDA, gcc and dates, and `faults`, which applies every rule.

The rules are pure functions of a stack and the tables. They leave the remedy of an error empty, and
`check.py` fills it in with one fix for the whole stack. The rules for the builds of frameworks are
in `framework_rules.py`.
"""

from collections.abc import Iterator
from dataclasses import replace
from difflib import get_close_matches

from gpurig.compat import framework_rules
from gpurig.compat.cards import Card, card, card_key, card_names
from gpurig.compat.cuda import (
    CudaRelease,
    cuda_release,
    cuda_releases,
    driver_branch,
    driver_branches,
    installable,
)
from gpurig.compat.stack import Selection, Stack, loads_cudnn
from gpurig.compat.tables import load_table, python_released
from gpurig.findings import Finding
from gpurig.findings.messages import listed, mismatch, unknown
from gpurig.frameworks import FRAMEWORKS
from gpurig.toolkits import INSTALLERS
from gpurig.versions import newest_of, numbers, series

# The major version of a Windows driver can be this far above its branch, as 474 is above 470.
_BRANCH_WIDTH = 4
_BY_CAPABILITY = "Name it by its compute capability, as in sm_37."


def faults(stack: Stack) -> list[Finding]:
    """Return the findings of every rule, with those on installing before those on running."""
    judged = (it for it in FRAMEWORKS if it.name not in stack.custom_builds)
    return [
        *framework_rules.pair_findings(stack),
        *framework_rules.package_findings(stack),
        *card_findings(stack),
        *framework_rules.card_findings(stack),
        *cuda_findings(stack),
        *borrowed_nvcc_findings(stack),
        *cudnn_findings(stack),
        *(found for it in judged for found in it.findings(stack)),
        *date_findings(stack),
    ]


def card_findings(stack: Stack) -> Iterator[Finding]:
    """Yield findings for cards that are unknown, ambiguous or unsupported by the driver."""
    for name in stack.gpus:
        known = card(name)
        if known is None:
            guess = get_close_matches(card_key(name), card_names(), n=1, cutoff=0.75)
            remedy = (f"Did you mean {guess[0]}? " if guess else "") + _BY_CAPABILITY
            yield unknown(f"the card {name!r}, so nothing was checked against it", remedy)
            continue
        if known.other_capabilities:
            others = listed([f"sm_{sm}" for sm in known.other_capabilities])
            what = f"which {name} you have: it was judged as sm_{known.capability}, not {others}"
            yield unknown(what, _BY_CAPABILITY)
        if stack.driver:
            yield from _driver_for_card(stack.driver, known)


def _driver_for_card(driver: str, card: Card) -> Iterator[Finding]:
    major = numbers(driver)[0]
    if card.last_driver and driver_branch(driver) > card.last_driver:
        yield mismatch(
            "driver-too-new",
            f"The last driver branch for {card} is {card.last_driver}, and {driver} ignores it.",
            f"NVRM: ... is supported through the NVIDIA {card.last_driver}.xx Legacy drivers",
        )
    elif major < card.first_driver:
        yield mismatch(
            "driver-too-old",
            f"The first driver branch for {card} is {card.first_driver}, later than {driver}.",
            f"NVRM: ... is not supported by the NVIDIA {driver} driver release",
        )
    elif major < card.first_listed:
        what = f"whether driver {driver} recognises {card.name}: {card.first_listed} first names it"
        yield unknown(what, f"If `nvidia-smi` does not show it, use {card.first_listed} or later.")
    elif major > driver_branches()[-1] + _BRANCH_WIDTH:
        yield unknown(f"whether driver {driver} still supports {card}")


def cuda_findings(stack: Stack) -> Iterator[Finding]:
    """Yield the findings on whether CUDA suits the driver, the cards and gcc.

    A framework that is built for another CUDA than the stack's bundles its CUDA libraries. Those
    libraries must then suit the machine, and the stack's toolkit matters only for compiling.
    """
    toolkit = stack.cuda and series(stack.cuda)
    bundling = [(it, cuda) for it in stack.selections if (cuda := it.cuda) and cuda != toolkit]
    for chosen, cuda in bundling:
        yield from _bundled_cuda_findings(chosen, cuda)
    for finding in _toolkit_findings(stack):
        matters = not bundling or stack.gcc or stack.is_spec
        yield finding if matters else _only_when_compiling(finding, *bundling[0])


def _bundled_cuda_findings(chosen: Selection, cuda: str) -> Iterator[Finding]:
    """Yield the findings for a framework that bundles another CUDA than the stack's toolkit."""
    stack, label = chosen.stack, chosen.framework.package.label
    if bundled := cuda_release(cuda):
        source = "" if "+" in str(chosen.text) else "PyPI's "
        name = f"CUDA {cuda}, which {source}{label} {chosen.text} is built for,"
        yield from _driver_findings(stack.driver, bundled, name)
        for finding in (it for gpu in stack.cards for it in _cuda_for_card(stack, gpu, bundled)):
            # Where the build's own code is known, the framework's rules report the errors.
            if (
                not chosen.build
                or not chosen.build.sass
                or (finding.severity != "error" and not stack.cuda)
            ):
                yield finding
    if stack.cuda:
        same_major, fault = (
            numbers(stack.cuda)[0] == numbers(cuda)[0],
            chosen.catalog.faults.toolkit,
        )
        symptom = fault.symptom.format(toolkit=stack.cuda, build=cuda)
        yield Finding(
            fault.code,
            "note" if same_major else "warning",
            f"{label} runs on its own CUDA {cuda}, not on {stack.cuda}. Building an extension "
            f'would {"warn" if same_major else "fail"}: "{symptom}".',
            "That warning is harmless."
            if same_major
            else f"For that, set CUDA_HOME to a CUDA {cuda}.",
        )


def _only_when_compiling(finding: Finding, chosen: Selection, cuda: str) -> Finding:
    """Downgrade an error about the toolkit to a warning, as the framework does not use it."""
    if finding.severity != "error":
        return finding
    label = chosen.framework.package.label
    remedy = f"This does not affect {label}. To compile code of your own, use CUDA {cuda}."
    return replace(finding, severity="warning", remedy=remedy)


def _toolkit_findings(stack: Stack) -> Iterator[Finding]:
    """Yield the findings on whether the toolkit exists and suits the driver, cards and gcc."""
    if stack.cuda is None:
        return
    known, releases = cuda_release(stack.cuda), cuda_releases()
    if stack.toolkit and series(stack.cuda) not in (offered := installable(stack.toolkit)):
        span = offered[0] if len(offered) == 1 else f"{offered[0]} to {offered[-1]}"
        problem = f"`toolkit: {stack.toolkit}` has no CUDA {stack.cuda}: it has {span}."
        yield Finding("no-such-toolkit", "error", problem, "")
    elif (installer := INSTALLERS.get(stack.toolkit or "")) and not installer.find(stack.cuda):
        problem = f"NVIDIA's installers are {listed([it.version for it in installer.published()])}."
        yield Finding("no-such-toolkit", "error", f"{problem} There is no {stack.cuda}.", "")
    elif known is None and numbers(releases[0]) < numbers(stack.cuda) < numbers(releases[-1]):
        problem = f"NVIDIA released no CUDA {stack.cuda} toolkit, though a driver may show it."
        yield Finding("no-such-toolkit", "error", problem, "")
    elif known is None:
        yield unknown(f"CUDA {stack.cuda}")
    if known is None:
        return
    yield from _driver_findings(stack.driver, known, f"CUDA {stack.cuda}")
    for stack_card in stack.cards:
        yield from _cuda_for_card(stack, stack_card, known)
    if stack.gcc:
        yield from _gcc_findings(stack.gcc, known)


def borrowed_nvcc_findings(stack: Stack) -> Iterator[Finding]:
    """Yield the findings on the nvcc that compiles for a toolkit which has none."""
    if not stack.borrows_nvcc or not stack.cuda or not (toolkit := cuda_release(stack.cuda)):
        return
    if not (nvcc := cuda_release(stack.borrowed_nvcc or "0")):
        problem = f"The spec has CUDA code to compile, and no registry has nvcc {stack.cuda}."
        yield Finding("no-such-toolkit", "error", problem, "")
        return
    problem = (
        f"The toolkit has no nvcc, so the spec's CUDA code is compiled by nvcc {nvcc.version}."
    )
    remedy = "Nothing need change."
    if nvcc.lowest_driver != toolkit.lowest_driver:
        problem += f" That code needs driver {nvcc.lowest_driver} or later."
        remedy = "For an older driver, choose a toolkit with nvcc (docs/spec.md)."
        yield from _driver_findings(stack.driver, nvcc, f"Code from nvcc {nvcc.version}")
    for too_old in (
        it for it in stack.cards if toolkit.lowest_sm <= it.capability < nvcc.lowest_sm
    ):
        yield from _cuda_for_card(stack, too_old, nvcc)
    yield Finding("nvcc-borrowed", "note", problem, remedy)


def cudnn_findings(stack: Stack) -> Iterator[Finding]:
    """Yield the findings on whether cuDNN suits CUDA, and each build that loads it."""
    if stack.cudnn is None:
        return
    named = [it for it in stack.selections if it.version]
    if named and all(it.bundles_cuda for it in named) and not stack.is_spec:
        return  # They bring their own.
    major, cuda = numbers(stack.cudnn)[0], stack.cuda or stack.runtime_cuda
    first, last = load_table("toolkits")["cudnn"].get(str(major), (None, None))
    if first is None:
        yield unknown(f"cuDNN {stack.cudnn}")
    elif cuda and not numbers(first) <= numbers(cuda) <= newest_of(last):
        problem = f"cuDNN {major} exists for CUDA {first} to {last}, not {cuda}."
        yield mismatch("cudnn-mismatch", problem, "CUDNN_STATUS_NOT_INITIALIZED")
    for chosen in stack.selections:
        if not (build := chosen.build) or not build.cudnn or loads_cudnn(build, stack.cudnn):
            continue
        needed = numbers(build.cudnn)[0]
        problem = (
            f"{chosen.framework.package.label} {build.release} loads cuDNN {needed}, from "
            f"{build.cudnn} on, not {stack.cudnn}."
        )
        symptom = f"Loaded runtime CuDNN library: {stack.cudnn} but source was compiled with"
        missing = f"libcudnn.so.{needed}: cannot open shared object file"
        yield mismatch("cudnn-mismatch", problem, symptom if major == needed else missing)


def _driver_findings(driver: str | None, cuda: CudaRelease, name: str) -> Iterator[Finding]:
    """Yield a finding if the driver predates the CUDA release, which messages call `name`."""
    if driver is None:
        return
    if newest_of(driver) < numbers(cuda.lowest_driver):
        yield mismatch(
            "driver-too-old",
            f"{name} needs driver {cuda.lowest_driver} or later, not {driver}.",
            "CUDA driver version is insufficient for CUDA runtime version",
        )
    elif cuda.full_driver is None or numbers(driver)[0] < numbers(cuda.full_driver)[0]:
        yield Finding(
            "minor-version-compatibility",
            "note",
            f"{name} runs on driver {driver} through minor-version compatibility. Code that is "
            'compiled to PTX can fail: "the provided PTX was compiled with an unsupported '
            'toolchain".',
            "Compile machine code for the card, with -arch=sm_NN.",
        )


def _cuda_for_card(stack: Stack, card: Card, cuda: CudaRelease) -> Iterator[Finding]:
    """Yield a finding if the CUDA release cannot compile for the card."""
    sm = card.capability
    if cuda.targets(sm):
        return
    problem = f"CUDA {cuda.version} covers sm_{cuda.lowest_sm} to sm_{cuda.highest_sm}, not {card}."
    symptom = f"nvcc fatal: Unsupported gpu architecture 'compute_{sm}'"
    if sm < cuda.lowest_sm:
        yield mismatch("gpu-too-old", problem, symptom)
    elif sm // 10 > cuda.highest_sm // 10:
        yield mismatch("gpu-too-new", problem, symptom)
    else:
        yield from _partly_served(stack, card, cuda, symptom)


def _partly_served(stack: Stack, card: Card, cuda: CudaRelease, symptom: str) -> Iterator[Finding]:
    """Yield the findings for a card that runs a CUDA's code, but that its compilers do not know."""
    usable = cuda.last_target_for(card.capability)
    problem = (
        f"{card} runs CUDA {cuda.version}'s code for sm_{usable}, but compiling for the card "
        f'itself fails. nvcc, as for an extension, says: "{symptom}".'
    )
    named = [it for it in stack.selections if it.version]
    if any(it.version and not it.catalog.limits_its_target(it.version.release) for it in named):
        problem += (
            " So can kernels that are compiled at run time, as by TorchScript or XLA: "
            '"nvrtc: error: invalid value for --gpu-architecture".'
        )
    knows = (
        it
        for it in cuda_releases()
        if (known := cuda_release(it)) and known.targets(card.capability)
    )
    remedy = f"Compile with -arch=sm_{usable}, or TORCH_CUDA_ARCH_LIST={usable / 10}."
    remedy += f" CUDA {first} and later know the card." if (first := next(knows, None)) else ""
    yield Finding("gpu-too-new", "warning", problem, remedy)
    if named and not stack.gcc:
        problem = f"Kernels that are already compiled for sm_{usable} run on {card}."
        yield Finding("same-major-code", "note", problem, "For those, nothing need change.")


def _gcc_findings(gcc: str, cuda: CudaRelease) -> Iterator[Finding]:
    if newest_of(gcc) <= newest_of(cuda.last_gcc):
        return
    major = numbers(cuda.last_gcc)[0]
    # nvcc checks only gcc's major version. A later minor version passes that check, and then the
    # compilation fails in libstdc++'s headers.
    symptom = (
        "parameter packs not expanded with '...'"
        if numbers(gcc)[0] == major
        else f"unsupported GNU version! gcc versions later than {major} are not supported!"
    )
    problem = f"nvcc {cuda.version} works with gcc up to {cuda.last_gcc}, not {gcc}."
    yield mismatch("gcc-too-new", problem, symptom)


def date_findings(stack: Stack) -> Iterator[Finding]:
    """Yield a warning if the `as_of` date is before the release of the stack's Python."""
    released = python_released(stack.python) if stack.python else None
    if stack.as_of and released and stack.as_of < released:
        yield Finding(
            "as-of-before-python",
            "warning",
            f"Python {stack.python} came out on {released}, so on {stack.as_of} no package had a "
            "wheel for it. Compiled ones will be built from source, and some will fail.",
            "Use an older Python, or a later day.",
        )
