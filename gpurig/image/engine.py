"""Loads images into the Docker engine, makes containers, and removes what dead processes left."""

import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import takewhile
from operator import eq
from typing import Any

import docker
import requests
from docker.context.config import get_current_context_name
from docker.errors import APIError, DockerException, ImageNotFound, NotFound
from docker.models.containers import Container
from docker.utils import version_gte
from urllib3.exceptions import HTTPError

from gpurig.findings import BadInput, ToolFailed
from gpurig.image.archive import archive_chunks, open_archive
from gpurig.image.oci import Image
from gpurig.image.owners import has_died, own_name
from gpurig.store.cache import scratch

# Every image and container that gpurig makes carries this label.
LABEL = "io.gpurig.kind"
OWNER = "io.gpurig.owner"
_SHELL = "shell"
_CONTAINER_NAME = re.compile(r"/gpurig-[0-9a-f]{12}")
_TEMPORARY = "gpurig-temporary"
# When a stream breaks off, neither the Docker library nor requests wraps the error.
_FAILURES = (DockerException, requests.RequestException, HTTPError, ConnectionError)
_TIMEOUT_SECONDS = 1800
_REMOVAL_SECONDS = 60
# Sending less than this is quicker than asking what the engine has.
_WORTH_OMITTING_BYTES = 100_000
_INSTALL = (
    "`sudo apt-get install docker.io` on Debian or Ubuntu, `sudo dnf install moby-engine` on "
    "Fedora. Then run `sudo usermod -aG docker $USER`, and log in again."
)


class EngineUnavailable(ToolFailed):
    """No Docker engine can be reached, or this user may not use it."""


@contextmanager
def engine_errors(doing: str) -> Iterator[None]:
    """Turn a failure of the engine into a finding. `doing` completes "Docker failed while"."""
    try:
        yield
    except _FAILURES as error:
        problem = f"Docker failed while {doing}: {explanation(error)}"
        remedy = "Check that the engine is running and has disk space: `docker info`."
        raise ToolFailed.of("engine-failed", problem, remedy) from None


def explanation(error: Exception) -> str:
    """Return the reason for a failure of the engine, in words for the user."""
    if isinstance(error, APIError) and error.explanation:
        return str(error.explanation)
    if isinstance(error, DockerException):
        return str(error)
    return "it stopped answering." if "timed out" in str(error) else "the connection was lost."


class Engine:
    """A connection to the Docker engine that the environment names."""

    def __init__(self) -> None:
        try:
            self.client = docker.from_env(use_ssh_client=True)
        except DockerException as error:
            raise _unavailable(str(error)) from None
        self.client.api.timeout = _TIMEOUT_SECONDS

    def load(self, image: Image, tag: str) -> None:
        """Load an image under a tag, sending only the layers that the engine lacks if it can."""
        self.sweep()
        with engine_errors(f"loading {tag}"), self._replacing(tag):
            if held := self._held_layers(image):
                with suppress(DockerException):
                    return self._send(archive_chunks(image, tag, omitted=held), tag)
            return self._send(archive_chunks(image, tag), tag)

    def bytes_to_send(self, image: Image) -> int:
        """Return the size of the image's layers that the engine lacks."""
        with engine_errors("listing images"):
            held = self._held_layers(image)
        return sum(it.size for it in image.layers if it.digest not in held)

    @contextmanager
    def loaded(self, image: Image) -> Iterator[str]:
        """Load an image for the length of the context, and yield a name by which to run it."""
        tag = f"{_TEMPORARY}:{own_name()}-{uuid.uuid4().hex}"
        # If the user has this image without a tag, removing a temporary tag would delete it.
        with engine_errors("listing images"):
            untagged = self.client.api.images(quiet=True, filters={"dangling": True})
        if image.id in untagged:
            yield image.id
            return
        try:
            self.load(image, tag)
            yield tag
        finally:
            with suppress(*_FAILURES):
                self.client.images.remove(tag)

    @contextmanager
    def saved(self, tag: str) -> Iterator[Image]:
        """Copy an image out of the engine, and open it for the length of the context."""
        with scratch() as folder:
            with engine_errors(f"saving {tag}"), (folder / "image.tar").open("wb") as file:
                file.writelines(self.client.api.get_image(tag))
            with open_archive(folder / "image.tar") as image:
                yield image

    def tag(self, image: str, tag: str) -> None:
        name, _, version = tag.rpartition(":")
        with engine_errors(f"tagging {tag}"), self._replacing(tag):
            self.client.api.tag(image, name, version)

    @contextmanager
    def _replacing(self, tag: str) -> Iterator[None]:
        """Afterwards remove the image that had the tag, if gpurig built it and it has no other."""
        try:
            earlier = self.client.api.inspect_image(tag)
        except NotFound:
            earlier = None
        yield
        # An image that is built FROM one of gpurig's inherits the label, but not the top layer.
        if earlier and LABEL in (earlier["Config"].get("Labels") or ()):
            with suppress(APIError):
                if self.client.api.history(earlier["Id"])[0]["CreatedBy"].startswith("gpurig "):
                    self.remove_if_untagged(earlier["Id"])

    def remove_if_untagged(self, image: str) -> None:
        """Remove an image that has lost its tag, unless it is gone or a container uses it."""
        with suppress(APIError):
            if not self.client.images.get(image).tags:
                self.client.images.remove(image)

    def id_of(self, tag: str, layers: list[str]) -> str | None:
        """Return the engine's ID for a tag, or None unless the tag's image has these layers.

        The engine is asked because containerd's store makes different IDs from gpurig's. The layers
        are compared because another build may have taken the tag.
        """
        with engine_errors(f"looking for {tag}"), suppress(ImageNotFound):
            found = self.client.api.inspect_image(tag)
            if found["RootFS"].get("Layers") == layers:
                return str(found["Id"])
        return None

    def require(self, tag: str) -> None:
        """Raise BadInput if the engine has no image with this tag."""
        with engine_errors(f"looking for {tag}"):
            try:
                self.client.images.get(tag)
            except APIError as error:
                if not isinstance(error, ImageNotFound) and not error.is_client_error():
                    raise
                problem = f"Docker has no image {tag!r}."
                remedy = "Build it with `gpurig build-image`, or see `docker images`."
                raise BadInput.of("image-missing", problem, remedy) from None

    @contextmanager
    def container(self, tag: str, command: list[str], **options: Any) -> Iterator[Container]:
        """Create a container without starting it, and remove it when the context ends."""
        # The name is chosen here, so that the container can be removed even if its creation is
        # interrupted.
        name = f"gpurig-{uuid.uuid4().hex[:12]}"
        labels = {LABEL: _SHELL if options.get("stdin_open") else "container", OWNER: own_name()}
        self.sweep()
        try:
            yield self.client.containers.create(
                tag, command, name=name, entrypoint=[""], labels=labels, **options
            )
        finally:
            with suppress(*_FAILURES):
                self.client.api.remove_container(name, force=True, v=True)

    def leftovers(self) -> tuple[list[str], list[str]]:
        """Return the containers and the temporary tags of gpurig processes that have died."""
        api = self.client.api
        containers = [
            it["Id"]
            for it in api.containers(all=True, filters={"label": OWNER})
            # An image that is committed from a container passes the labels on to the user's
            # containers, so the name is checked too.
            if any(map(_CONTAINER_NAME.fullmatch, it["Names"] or ()))
            and has_died(it["Labels"][OWNER])
            # A shell that is still running holds the user's work, even if gpurig has died.
            and not (it["Labels"].get(LABEL) == _SHELL and it["State"] in ("running", "paused"))
        ]
        tags = [
            tag
            for image in api.images(name=_TEMPORARY)
            for tag in image["RepoTags"] or ()
            if has_died(tag.rpartition(f"{_TEMPORARY}:")[2])
        ]
        return containers, tags

    def sweep(self) -> None:
        """Remove the leftovers. Failures are ignored, as another gpurig may be doing the same."""
        with suppress(*_FAILURES):
            containers, tags = self.leftovers()
            for container in containers:
                with suppress(APIError):
                    self._remove_or_await(container)
            for tag in tags:
                with suppress(APIError):
                    self.client.api.remove_image(tag)

    def _remove_or_await(self, container: str) -> None:
        """Remove a container, or wait for another process that is already removing it.

        The container's image cannot be removed until the container has gone.
        """
        try:
            self.client.api.remove_container(container, force=True, v=True)
        except APIError as error:
            if "already in progress" not in explanation(error):
                raise
            self.client.api.wait(container, timeout=_REMOVAL_SECONDS, condition="removed")

    def _send(self, archive: Iterator[bytes], tag: str) -> None:
        messages = list(self.client.api.load_image(archive, quiet=True))
        for message in messages:
            # The library passes on the body of an HTTP error, as Podman gives, like any message.
            if error := message.get("error") or message.get("message"):
                raise DockerException(error)
            # containerd's store reports this as ordinary output, and keeps the tag.
            if message.get("stream", "").startswith("Error unpacking"):
                raise DockerException(message["stream"].strip())
        if not messages:
            raise DockerException("it did not confirm the image.")
        if self.uses_containerd and self.reuses_layers and not self._is_whole(tag):
            raise DockerException("it lacks some of the image's layers.")

    def _is_whole(self, tag: str) -> bool:
        """containerd runs an image whose layers it has only unpacked, but cannot save it."""
        api = self.client.api
        url = f"{api.base_url}/v{api.api_version}/images/{tag}/json"
        manifests = api.get(url, params={"manifests": 1}).json().get("Manifests")
        return bool(manifests) and all(it["Available"] for it in manifests)

    @property
    def uses_containerd(self) -> bool:
        return "io.containerd.snapshotter" in str(self._info.get("DriverStatus"))

    @property
    def reuses_layers(self) -> bool:
        """Whether an archive may leave out the layers that the engine already has.

        Before API 1.48, containerd's store cannot be asked whether the result is whole.
        """
        return not self.uses_containerd or version_gte(self.client.api.api_version, "1.48")

    @cached_property
    def is_podman(self) -> bool:
        with engine_errors("asking for its version"):
            return any("Podman" in it["Name"] for it in self.client.version().get("Components", ()))

    @property
    def is_local(self) -> bool:
        """Whether the engine is reached through a socket on this machine."""
        return bool(self.client.api.base_url == "http+docker://localhost")

    @property
    def stores_through_fuse(self) -> bool:
        """Whether containers' files are on fuse-overlayfs, which is slow, with no userns-remap."""
        remaps_users = "name=userns" in (self._info.get("SecurityOptions") or ())
        return self._info.get("Driver") == "fuse-overlayfs" and not remaps_users

    @property
    def stores_in_overlayfs(self) -> bool:
        """Whether this is Docker on the kernel's overlayfs, with either store."""
        return self._info.get("Driver") in ("overlay2", "overlayfs")

    @cached_property
    def _info(self) -> dict[str, Any]:
        with engine_errors("asking for its storage driver"):
            return dict(self.client.info())

    def _held_layers(self, image: Image) -> set[str]:
        """Return the digests of the layers that the engine can take from an image of gpurig's."""
        if not self.reuses_layers or sum(it.size for it in image.layers) < _WORTH_OMITTING_BYTES:
            return set()
        wanted, held = [it.digest for it in image.layers], set[str]()
        for known in self.client.api.images(quiet=True, filters={"label": LABEL}):
            with suppress(NotFound):
                present = self.client.api.inspect_image(known)["RootFS"].get("Layers", [])
                if self.uses_containerd:
                    held.update(set(present) & set(wanted))
                else:
                    # The other stores know a layer only together with all those below it.
                    held.update(wanted[: sum(takewhile(bool, map(eq, present, wanted)))])
        return held


def _unavailable(error: str) -> EngineUnavailable:
    if "Permission denied" in error:
        problem = "You may not use the Docker engine."
        remedy = "Join its group with `sudo usermod -aG docker $USER`, and log in again."
    elif os.environ.get("DOCKER_HOST"):
        problem = f"No Docker engine answers at DOCKER_HOST ({os.environ['DOCKER_HOST']}): {error}"
        remedy = "Start that engine, or unset DOCKER_HOST. To install one: " + _INSTALL
    elif (context := get_current_context_name()) != "default":
        problem = f"No Docker engine answers in the Docker context {context}: {error}"
        remedy = "Start that engine, or run `docker context use default`."
    elif shutil.which("dockerd"):
        problem = "The Docker engine is installed, but not running."
        remedy = "Start it with `sudo systemctl start docker`."
    elif shutil.which("podman"):
        problem = "Podman is installed, but gpurig was not given its socket."
        remedy = (
            "Run `systemctl --user start podman.socket`, and "
            "`export DOCKER_HOST=unix://$XDG_RUNTIME_DIR/podman/podman.sock`."
        )
    else:
        problem = "No Docker engine is installed."
        remedy = "Install it: " + _INSTALL
    return EngineUnavailable.of("no-engine", problem, remedy)


def remove_leftovers(dry: bool) -> tuple[int, int]:
    """Return how many containers and how many images were left. With `dry`, only count them."""
    with suppress(ToolFailed), engine_errors("looking for leftovers"):  # There may be no engine.
        engine = Engine()
        containers, tags = engine.leftovers()
        if not dry:
            engine.sweep()
        return len(containers), len(tags)
    return 0, 0
