"""The stacks near a given one: each CUDA and torch build, with the other parts adapted to it."""

from collections.abc import Iterator
from dataclasses import replace

from gpurig.compat.cuda import (
    cuda_release,
    cuda_releases,
    driver_branch,
    driver_branches,
    installable,
    toolkit_sources,
)
from gpurig.compat.releases import (
    TorchBuild,
    needs_numpy_1,
    paired_torchvision,
    torch_releases,
    torchvisions_named,
)
from gpurig.compat.stack import Stack, driver_range
from gpurig.compat.tables import load_table
from gpurig.compat.tvm_rules import oldest_python, tvm_wheels
from gpurig.versions import (
    NONE,
    BuildVersion,
    has_python,
    newest_of,
    numbers,
    series,
    tagged,
    within,
)

_LAST_NUMPY_1 = "1.26"


def nearby(stack: Stack) -> Iterator[Stack]:
    """They are not judged here, and some will not fit."""
    for core in _cores(stack):
        adapted = _with_python(_with_tvm_wheel(_with_torchvision(_with_toolkit(core))))
        yield _with_numpy(_with_gcc(_with_driver(adapted)))


def _cores(stack: Stack) -> Iterator[Stack]:
    yield stack
    if stack.cuda:
        yield from (replace(stack, cuda=cuda) for cuda in cuda_releases())
    if stack.torch is None:
        return
    for torch in torch_releases().values():
        for build in torch.builds.values():
            if build.sass and (build.on_pypi or not stack.is_spec):
                yield _with_build(stack, build)


def _with_build(stack: Stack, build: TorchBuild) -> Stack:
    version, current = BuildVersion.of(str(stack.torch)), stack.torch_release
    release = version.release if current and current.version == build.release else build.release
    needs_tag = version.cuda or version.cpu_only or not build.on_pypi
    cuda = stack.cuda and (stack.cuda if series(stack.cuda) == build.cuda else build.cuda)
    torch = tagged(build.release, build.cuda) if needs_tag else release
    if current and current.version == build.release and stack.torch_cuda == build.cuda:
        torch = str(stack.torch)
    beside_own_toolkit = replace(stack, torch=torch)
    if stack.is_spec and beside_own_toolkit.torch_cuda == build.cuda:
        return beside_own_toolkit
    return replace(stack, torch=torch, cuda=cuda)


def _with_toolkit(stack: Stack) -> Stack:
    """A spec that has nvcc keeps it if any source has it for that CUDA."""
    if stack.toolkit is None or stack.cuda is None:
        return stack
    sources = [it for it in toolkit_sources() if series(stack.cuda) in installable(it)]
    if stack.toolkit in sources or not sources:
        return stack
    return replace(stack, toolkit=next((it for it in sources if it != "conda"), "conda"))


def _with_torchvision(stack: Stack) -> Stack:
    named, torch = stack.named_torchvision, stack.torch_release
    if named is None or named.unofficial:
        return stack
    if torch is None:
        if torchvisions_named(named.release):
            return stack
        same_series = torchvisions_named(series(named.release))
        return replace(stack, torchvision=same_series[-1].version if same_series else NONE)
    kept = paired_torchvision(torch.version, named.release)
    if kept and (kept.on_pypi or not stack.is_spec):
        release = named.release
    elif pair := paired_torchvision(torch.version):
        release = pair.version
    else:
        return replace(stack, torchvision=NONE)
    if (named.cuda or named.cpu_only) and stack.torch_cuda:
        release = tagged(release, stack.torch_cuda)
    elif release == named.release and not named.cuda:
        return stack
    return replace(stack, torchvision=release)


def _with_tvm_wheel(stack: Stack) -> Stack:
    wheels = tvm_wheels()
    if not stack.is_spec or not stack.tvm or any(within(wheel, stack.tvm) for wheel in wheels):
        return stack
    later = [wheel for wheel in wheels if numbers(wheel) > numbers(stack.tvm)]
    return replace(stack, tvm=series(later[0])) if later else stack


def _with_python(stack: Stack) -> Stack:
    if stack.python is None:
        return stack
    named = stack.named_torchvision
    alone = torchvisions_named(named.release)[-1:] if named and not stack.torch_release else ()
    packages = [it for it in (stack.torch_release, stack.torchvision_release, *alone) if it]
    oldest = numbers(load_table("toolkits")["spec_pythons"][0])[1] if stack.is_spec else 5
    choices = [stack.python, *(f"3.{minor}" for minor in range(oldest, 20))]
    fitting = [it for it in choices if all(has_python(p.pythons, it) for p in packages)]
    known_tvm = stack.tvm and numbers(stack.tvm) >= numbers(load_table("tvm")["oldest"])
    for_tvm = numbers(oldest_python(str(stack.tvm))) if known_tvm else ()
    with_tvm = [python for python in fitting if numbers(python) >= for_tvm]
    if not fitting:
        return stack
    minor = numbers(stack.python)[1] if stack.python.startswith("3") else 0
    nearest = min(
        with_tvm or fitting, key=lambda it: (it != stack.python, abs(numbers(it)[1] - minor))
    )
    return replace(stack, python=nearest, tvm=stack.tvm if with_tvm else None)


def _with_driver(stack: Stack) -> Stack:
    if stack.driver is None:
        return stack
    lowest, last = driver_range(stack)
    if last and driver_branch(stack.driver) > last:
        return replace(stack, driver=str(last))
    if lowest and newest_of(stack.driver) < numbers(lowest):
        needed = max(numbers(lowest)[0], *(card.first_listed for card in stack.cards), 0)
        branch = min(branch for branch in driver_branches() if branch >= needed)
        return replace(stack, driver=lowest if branch == numbers(lowest)[0] else str(branch))
    return stack


def _with_gcc(stack: Stack) -> Stack:
    known = cuda_release(stack.cuda) if stack.cuda else None
    if not stack.gcc or not known or newest_of(stack.gcc) <= newest_of(known.last_gcc):
        return stack
    major, *minor = numbers(known.last_gcc)
    # Distributions package a compiler by its major version, at its newest release.
    return replace(stack, gcc=str(major - 1) if minor and major > 4 else known.last_gcc)


def _with_numpy(stack: Stack) -> Stack:
    old_torch = stack.torch and needs_numpy_1(BuildVersion.of(stack.torch).release)
    old_tvm = stack.tvm and numbers(stack.tvm) <= newest_of(
        load_table("tvm")["last_without_numpy_2"]
    )
    if stack.numpy and numbers(stack.numpy) >= (2,) and (old_torch or old_tvm):
        return replace(stack, numpy=_LAST_NUMPY_1)
    return stack
