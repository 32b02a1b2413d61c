"""`init`: drafts a spec for some cards or for an old project, and saves it as a new file."""

import os
from dataclasses import replace
from pathlib import Path

from gpurig.compat.check import check
from gpurig.compat.cuda import cuda_release, installable
from gpurig.compat.nearest import newest_stack
from gpurig.compat.parsing import with_flags
from gpurig.compat.stack import Stack
from gpurig.doctor.live.survey import survey_machine
from gpurig.findings import BadInput, Faulty, Finding, has_errors
from gpurig.findings.messages import listed
from gpurig.frameworks import CATALOGS, FRAMEWORKS
from gpurig.frameworks.base import Framework
from gpurig.outputs import require_writable
from gpurig.revive.draft import Draft, draft_from, require_known_cards
from gpurig.spec.locate import LOCAL_SPEC
from gpurig.spec.template import commented_spec
from gpurig.store.cache import atomic_write
from gpurig.target.local import LocalTarget
from gpurig.toolkits import DEFAULT_TOOLKIT


def plan_init(
    project: Path | None,
    gpus: list[str],
    cuda: str | None,
    driver: str | None,
    output: Path,
    framework: str | None = None,
) -> Draft:
    """Draft a spec from an old project's files if one is given, and otherwise for the cards."""
    if project is None:
        return draft_spec(gpus, cuda, driver, framework)
    if framework:
        problem = "With --from, the project's own files name the framework."
        raise BadInput.of("bad-flag", problem, "Leave out --framework.")
    return draft_from(project, gpus, cuda, driver, output)


def draft_spec(
    gpus: list[str], cuda: str | None, driver: str | None, name: str | None = None
) -> Draft:
    """Draft a spec with the newest stack that runs on the cards, by default this machine's."""
    framework = _named(name)
    asked, findings = asked_stack(gpus, cuda, driver)
    stack = newest_stack(asked.gpus, asked.cuda, asked.driver, framework)
    if stack is None:
        raise Faulty(*_why_not(asked))
    if stack.version(framework.name) is None:
        findings.append(_without_framework(asked, framework))
    parts = {"CUDA": stack.cuda, "Python": stack.python}
    parts |= {it.package.label: stack.version(it.name) for it in FRAMEWORKS}
    summary = ", ".join(f"{name} {version}" for name, version in parts.items() if version)
    return Draft(commented_spec(stack), summary, findings + check(stack))


def asked_stack(
    gpus: list[str], cuda: str | None, driver: str | None
) -> tuple[Stack, list[Finding]]:
    """Return the flags as a stack, with this machine's cards if they name none."""
    asked = with_flags(Stack(), gpus, {"cuda": cuda, "driver": driver})
    asked, findings = (asked, []) if asked.gpus else _for_this_machine(asked)
    require_known_cards(asked)
    return asked, findings


def _named(name: str | None) -> Framework:
    """Return the framework that --framework names, by its key or by another of its names."""
    for framework in CATALOGS:
        if name is None or name.lower() in (framework.name, *framework.package.aliases):
            return framework
    remedy = f"Name one of {', '.join(it.name for it in CATALOGS)}."
    raise BadInput.of("bad-flag", f"--framework {name!r} is not a framework.", remedy)


def _for_this_machine(asked: Stack) -> tuple[Stack, list[Finding]]:
    """Add this machine's cards to the stack, and its driver too if some stack runs on it."""
    machine = survey_machine(LocalTarget())
    if not machine.gpus:
        remedy = "Name the cards that the spec is for, as in --gpu k80."
        raise BadInput.of("no-gpu", "This machine has no NVIDIA GPU.", remedy)
    asked = replace(asked, gpus=machine.gpus)
    if asked.driver or not machine.driver:
        return asked, []
    if newest_stack(asked.gpus, asked.cuda, machine.driver):
        problem = f"The versions are limited by this machine's driver, {machine.driver}."
        note = Finding("driver-limit", "note", problem, "Give --gpu to choose by the cards alone.")
        return replace(asked, driver=machine.driver), [note]
    found = check(replace(asked, driver=machine.driver))
    return asked, [replace(it, severity="warning") for it in found if it.code.startswith("driver")]


def _why_not(asked: Stack) -> list[Finding]:
    """Explain why no stack that gpurig installs meets the request."""
    for stack in (asked, replace(asked, toolkit=DEFAULT_TOOLKIT)):
        if has_errors(found := check(stack)):
            return found
    problem = f"No CUDA that gpurig installs serves {listed([str(it) for it in asked.cards])}"
    if asked.driver:
        problem += f" on driver {asked.driver}"
    if not asked.gpus[1:]:
        code = "driver-too-old" if newest_stack(asked.gpus, None, None) else "gpu-too-old"
        oldest = cuda_release(installable(DEFAULT_TOOLKIT)[0])
        assert oldest
        needs = f"sm_{oldest.lowest_sm} and driver {oldest.lowest_driver}"
        remedy = f"The oldest, {oldest.version}, needs {needs}."
        return [Finding(code, "error", f"{problem}.", remedy)]
    return [Finding("gpu-too-old", "error", f"{problem}.", "Write one spec for each card.")]


def _without_framework(asked: Stack, framework: Framework) -> Finding:
    package = framework.package
    within = f" within CUDA {asked.cuda}" if asked.cuda else ""
    problem = (
        f"No {package.label} on PyPI serves {listed(asked.gpus)}{within}, so the spec has none."
    )
    other = newest_stack(asked.gpus, None, asked.driver, framework)
    if other and (version := other.version(package.key)):
        remedy = f"--cuda {other.cuda} gives {package.label} {version}."
    else:
        remedy = (
            "Write one spec for each card."
            if asked.gpus[1:]
            else f"Build {package.label} from source."
        )
    return Finding("no-such-build", "warning", problem, remedy)


def save_new(path: Path, text: str) -> Path:
    """Write a spec to `path`, or into it if it is a folder. No file is ever overwritten."""
    path = path / LOCAL_SPEC if path.is_dir() else path
    require_writable(path, "--output")
    if os.path.lexists(path):
        remedy = "Move it away, or give --output another path."
        raise BadInput.of("spec-exists", f"{path} already exists.", remedy)
    with atomic_write(path) as file:
        file.write(text.encode())
    return path
