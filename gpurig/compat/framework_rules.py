"""Whether that torch and torchvision exist, belong together, and have code for the cards."""

from collections.abc import Iterator, Sequence

from gpurig.compat.cards import Card, has_code_for
from gpurig.compat.releases import (
    Torch,
    TorchBuild,
    Torchvision,
    needs_numpy_1,
    paired_torchvision,
    torch_releases,
    torchvision_releases,
    torchvisions_named,
)
from gpurig.compat.stack import Stack
from gpurig.compat.tables import load_table
from gpurig.findings import Finding
from gpurig.findings.messages import listed, mismatch, python_range, unknown
from gpurig.versions import BuildVersion, has_python, newest_of, numbers, series, tagged

_NOT_FOUND = "No matching distribution found for "
_NO_KERNEL = "no kernel image is available for execution on the device"


def package_findings(stack: Stack) -> Iterator[Finding]:
    if stack.torch:
        yield from _torch_findings(stack, stack.torch)
        yield from _numpy_findings(stack, BuildVersion.of(stack.torch).release)
    if named := stack.named_torchvision:
        yield from _torchvision_findings(stack, named)
    installed = stack.torchvision_release or _torchvision_alone(stack)
    torch = stack.torch_release
    # One missing wheel is enough to say.
    if installed and (not torch or has_python(torch.pythons, stack.python or "3")):
        yield from _python_findings(stack, "torchvision", installed.version, installed.pythons)


def _torchvision_alone(stack: Stack) -> Torchvision | None:
    named = stack.named_torchvision
    matches = torchvisions_named(named.release) if named and not named.unofficial else ()
    return matches[-1] if matches else None


def _torch_findings(stack: Stack, typed: str) -> Iterator[Finding]:
    version, torch = BuildVersion.of(typed), stack.torch_release
    if version.cpu_only and (stack.gpus or stack.cuda or stack.driver):
        problem = f"torch {typed} is the build without CUDA."
        yield mismatch("torch-cpu-only", problem, "Torch not compiled with CUDA enabled")
    if torch is None:
        yield _unlisted("torch", typed, list(torch_releases()))
        return
    if not version.cpu_only and stack.torch_build is None:
        yield _missing_build(stack, torch)
    yield from _python_findings(stack, "torch", torch.version, torch.pythons)


def _unlisted(package: str, typed: str, known: Sequence[str]) -> Finding:
    """A gap in the list is a release that never was. Beyond its last series, one may appear."""
    version = BuildVersion.of(typed)
    inside = numbers(known[0]) < numbers(version.release) < numbers(series(known[-1]))
    if version.unofficial or not inside:
        return unknown(f"{package} {typed}")
    problem = f"There is no {package} {version.release}."
    return mismatch("no-such-build", problem, f"{_NOT_FOUND}{package}=={typed}")


def _missing_build(stack: Stack, torch: Torch) -> Finding:
    cuda, name = stack.torch_cuda, f"torch {torch.version}"
    if stack.needs_pypi:
        theirs = f"is built for CUDA {torch.on_pypi.cuda}, not {cuda}" if torch.on_pypi else None
        problem = f"gpurig installs {name} from PyPI, where it {theirs or 'does not exist'}."
        if cuda in torch.builds:
            problem += f" For PyTorch's own index, write {tagged(torch.version, cuda)}."
        return Finding("no-such-build", "error", problem, "")
    if cuda is None:
        return unknown(f"which CUDA this {name} is built for", "Give --cuda too.")
    if not torch.complete:
        return unknown(f"whether {name} was built for CUDA {cuda}")
    problem = f"PyTorch built {name} for CUDA {listed(list(torch.builds))}, not {cuda}."
    return mismatch("no-such-build", problem, f"{_NOT_FOUND}torch=={tagged(torch.version, cuda)}")


def _python_findings(
    stack: Stack, package: str, version: str, pythons: Sequence[str]
) -> Iterator[Finding]:
    if stack.python and not has_python(pythons, stack.python):
        problem = (
            f"{package} {version} exists for Python {python_range(pythons)}, not {stack.python}."
        )
        yield mismatch("python-mismatch", problem, f"{_NOT_FOUND}{package}=={version}")


def _torchvision_findings(stack: Stack, named: BuildVersion) -> Iterator[Finding]:
    typed, torch = str(stack.torchvision), stack.torch_release
    if named.unofficial or not torchvisions_named(named.release):
        yield _unlisted("torchvision", typed, list(torchvision_releases()))
        return
    if torch is None:
        return
    release = paired_torchvision(torch.version, named.release)
    torch_is_cpu_only = BuildVersion.of(str(stack.torch)).cpu_only
    if release is None:
        needed = torchvisions_named(named.release)[-1].torch
        yield mismatch(
            "torchvision-mismatch",
            f"torchvision {typed} needs torch{needed}, not {torch.version}.",
            "operator torchvision::nms does not exist",
        )
    elif (named.cuda and named.cuda != stack.torch_cuda) or (
        named.cpu_only and not torch_is_cpu_only
    ):
        yield mismatch(
            "torchvision-mismatch",
            f"torchvision {typed} is not built for the same CUDA as torch {stack.torch}.",
            "PyTorch and torchvision were compiled with different CUDA versions",
        )
    elif stack.needs_pypi and not release.on_pypi:
        problem = f"gpurig installs torchvision from PyPI, which withdrew or lacks {typed}."
        yield Finding("no-such-build", "error", problem, "")


def _numpy_findings(stack: Stack, release: str) -> Iterator[Finding]:
    if not needs_numpy_1(release):
        return
    problem = f"torch {release} was built for NumPy 1"
    symptom = "A module that was compiled using NumPy 1.x cannot be run in NumPy 2"
    if stack.numpy and numbers(stack.numpy) >= (2,):
        yield mismatch("numpy-abi", f"{problem}, not {stack.numpy}.", symptom)
    # NumPy 2 needs Python 3.9, and a lock holds it back by itself.
    elif not stack.numpy and not stack.is_spec and numbers(stack.python or "3.9") >= (3, 9):
        problem += f', and pip would install NumPy 2: "{symptom}".'
        yield Finding("numpy-abi", "note", problem, 'Install it with "numpy<2".')


def card_findings(stack: Stack) -> Iterator[Finding]:
    build = stack.torch_build
    if build is None or not stack.cards:
        return
    name = f"torch {build.release} for CUDA {build.cuda}"
    if not stack.cuda and not BuildVersion.of(str(stack.torch)).cuda:
        name = f"PyPI's torch {build.release}, which is for CUDA {build.cuda},"
    if not build.sass:
        yield unknown(f"which cards {name} has code for")
        return
    for card in stack.cards:
        yield from _code_for_card(card, build, name)


def _code_for_card(card: Card, build: TorchBuild, name: str) -> Iterator[Finding]:
    sm = card.capability
    if has_code_for(sm, build.sass, ()):
        if sm < 50 and numbers(build.release) > newest_of(load_table("torch")["kepler_until"]):
            yield unknown(f"whether {name} runs on {card}, though it holds code for it")
        return
    problem = f"{name} has code for sm_{build.sass[0]} to sm_{build.sass[-1]}, and none for {card}."
    if has_code_for(sm, (), build.ptx):
        problem += " Its PTX takes minutes to compile at each start, and its cuDNN then fails."
        yield mismatch("gpu-too-new", problem, "CUDNN_STATUS_EXECUTION_FAILED")
    else:
        yield mismatch("gpu-too-old" if sm < build.sass[0] else "gpu-too-new", problem, _NO_KERNEL)
