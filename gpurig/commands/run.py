"""`run` and `shell`: bring the project's image up to date, and start a command in it.

This module must stay cheap to import, since it comes before each of the user's commands.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gpurig.findings import BadInput, Finding, ToolFailed
from gpurig.paths import user_path
from gpurig.progress import Progress
from gpurig.run import apptainer, docker_client, freshness
from gpurig.run.consent import require_consent
from gpurig.run.docker_client import Process
from gpurig.run.image_facts import facts_of, usable_gpus
from gpurig.run.request import Request, RunOptions, request_for
from gpurig.spec.locate import nearest_spec
from gpurig.spec.project import Project, default_tag, open_project


@dataclass(frozen=True)
class RunPlan:
    # None if --image alone names what to run.
    project: Project | None
    image: str | Path  # A tag, or the file of an image for Apptainer.
    request: Request
    options: RunOptions


def plan_run(words: Sequence[str], options: RunOptions) -> RunPlan:
    spec = options.spec or nearest_spec()
    project = open_project(spec) if options.spec or not options.image else None
    if not words:
        named = ", ".join(project.run.commands) if project else ""
        remedy = "Write it like `gpurig run python train.py`." + f" The spec has: {named}." * bool(
            named
        )
        raise BadInput.of("bad-flag", "There is no command to run.", remedy)
    image: str | Path | None = options.image
    if options.image and options.image.endswith(apptainer.SUFFIX):
        image = user_path(options.image)
    elif project and not image:
        beside = None if docker_client.client() else apptainer.image_beside(project.spec_path)
        image = beside or default_tag(project.spec_path)
    assert image
    return RunPlan(project, image, request_for(words, options, project), options)


def prepare(
    plan: RunPlan, agrees: Callable[[str], bool], progress: Progress
) -> tuple[Process, list[Finding]]:
    """Return the process that runs the command, after any build that it needs."""
    project, request = plan.project, plan.request
    if project:
        require_consent(project, lambda question: plan.options.trust or agrees(question))
    if isinstance(plan.image, Path):
        return apptainer.apptainer_process(plan.image, request), _staleness(plan, plan.image)
    if (client := docker_client.client()) is None:
        remedy = "Install it, or on a cluster put a .sif from `gpurig build-image` beside the spec."
        raise ToolFailed.of("no-engine", "Running an image needs the docker command.", remedy)
    found, findings = docker_client.image_id(client, plan.image), []
    if project and not plan.options.image:
        inputs = freshness.inputs_of(project)
        if not freshness.is_fresh(project, inputs, found):
            findings = _build(project, plan.options.locked, progress)
            found = docker_client.image_id(client, plan.image)
            freshness.note_fresh(project, inputs, str(found))
    facts = facts_of(found or _explain_absence(plan.image))
    request = replace(request, gpus=usable_gpus(facts, request.gpus, progress))
    return docker_client.container_process(client, facts, request), findings


def _build(project: Project, locked: bool, progress: Progress) -> list[Finding]:
    from gpurig.commands.build_image import BuildOptions, build_image

    built = build_image(project, BuildOptions(locked=locked, verify=False), progress)
    return [it for it in (*project.findings, *built.findings) if it.severity != "note"]


def _explain_absence(tag: str) -> str:
    """The library's errors say whether the engine or the image is missing."""
    from gpurig.image.engine import Engine

    Engine().require(tag)
    remedy = "Check that `docker info` shows the same engine."
    raise ToolFailed.of("no-engine", f"The docker command does not find {tag}.", remedy)


def _staleness(plan: RunPlan, image: Path) -> list[Finding]:
    """A cluster seldom lets its users build, so an old image is run unless --locked forbids it."""
    if not plan.project or apptainer.is_built_from(image, plan.project.lock_path):
        return []
    problem = f"{image} was not built from {plan.project.lock_path} as it is now."
    remedy = f"Run `gpurig build-image --output {image.name}`."
    if plan.options.locked:
        raise BadInput.of("stale-lock", problem, remedy)
    return [Finding("stale-lock", "warning", problem, remedy)]
