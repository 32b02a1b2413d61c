"""Pushes through the engine, for a registry that needs the engine's certificates or proxy."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from docker import auth
from docker.errors import DockerException, ImageNotFound

from gpurig.findings import ToolFailed
from gpurig.image.engine import Engine, engine_errors
from gpurig.progress import Progress

_REFUSED = re.compile(r"unauthorized|denied|forbidden|credentials|authenticat|authorization", re.I)


@dataclass(frozen=True)
class Pushed:
    """The result of a push. `sent` and `skipped` count layers."""

    name: str
    # The digest of the image's manifest in the registry.
    digest: str
    sent: int
    skipped: int

    @property
    def reference(self) -> str:
        """The name by digest, under which the registry always gives this same image."""
        return f"{self.name.rpartition(':')[0]}@{self.digest}"


def push(engine: Engine, source: str, name: str, progress: Progress) -> Pushed:
    """Push the engine's image `source` to a registry as `name`, which must include a version."""
    repository, _, version = name.rpartition(":")
    login = credentials(registry_of(name))
    with (
        engine_errors(f"pushing {name}"),
        _temporarily_tagged(engine, source, name),
        ExitStack() as bars,
    ):
        digest, statuses = None, {}
        reports: dict[str, Callable[[int], None]] = {}
        for message in engine.client.api.push(
            repository, version, stream=True, auth_config=login, decode=True
        ):
            if error := message.get("error") or message.get("errorDetail", {}).get("message"):
                raise push_failure(name, error)
            status = message.get("status", "")
            if named := re.search(r"digest: (sha256:[0-9a-f]{64})", status):
                digest = named[1]
            if layer := message.get("id"):
                statuses[layer] = status
                if (detail := message.get("progressDetail")) and status == "Pushing":
                    if layer not in reports:
                        bar = progress.transfer(f"layer {layer}", detail.get("total"))
                        reports[layer] = bars.enter_context(bar)
                    reports[layer](detail.get("current", 0))
        if digest is None:
            raise DockerException("it reported no digest.")
    skipped = sum("already exists" in it.lower() or "Mounted" in it for it in statuses.values())
    return Pushed(name, digest, list(statuses.values()).count("Pushed"), skipped)


@contextmanager
def _temporarily_tagged(engine: Engine, source: str, name: str) -> Iterator[None]:
    """Tag an image as `name`, since Docker pushes by name, and restore that tag afterwards."""
    api = engine.client.api
    try:
        before = api.inspect_image(name)["Id"]
    except ImageNotFound:
        before = None
    was_untagged = not api.inspect_image(source)["RepoTags"]
    repository, _, version = name.rpartition(":")
    api.tag(source, repository, version)
    try:
        yield
    finally:
        with suppress(DockerException):
            if before:
                api.tag(before, repository, version)
            elif not was_untagged:  # Removing its only name would delete the image.
                api.remove_image(name)


def credentials(registry: str) -> dict[str, Any]:
    """Return the credentials that `docker login` left in config.json or a credential helper."""
    try:
        return dict(auth.load_config().resolve_authconfig(registry) or {})
    except (DockerException, ValueError) as error:
        problem = f"Docker's credentials for {registry} cannot be read: {error}"
        remedy = "Mend Docker's config.json, or install the credential helper that it names."
        raise ToolFailed.of("push-refused", problem, remedy) from None


def registry_of(name: str) -> str:
    return str(auth.resolve_repository_name(name.rpartition(":")[0])[0])


def push_failure(name: str, error: str) -> ToolFailed:
    if _REFUSED.search(error):
        registry = registry_of(name)
        remedy = f"Run `docker login {registry}`, as someone who may write to that repository."
        return ToolFailed.of("push-refused", f"{registry} refused {name}: {error}", remedy)
    remedy = (
        "Check the name and the network, and push again: layers that arrived are not sent twice. "
        "A registry without HTTPS must be among the engine's insecure-registries."
    )
    return ToolFailed.of("push-failed", f"Could not push {name}: {error}", remedy)
