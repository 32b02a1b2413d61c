"""Pushes an image to a registry: compressed, and without the layers that it has already.

An engine would send every layer that it has not itself pushed or pulled, and containerd's store
would send them uncompressed. So gpurig talks to the registry wherever it can.
"""

import io
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO

import requests
from docker import auth

from gpurig.image.compression import compress_layer
from gpurig.image.distribution import MANIFEST, Repository, reason_of
from gpurig.image.oci import Image, Layer, digest_of, json_bytes
from gpurig.image.registry import Pushed, credentials, push_failure
from gpurig.progress import Progress
from gpurig.store.cache import scratch
from gpurig.store.http import ca_bundle

_CONFIG = "application/vnd.docker.container.image.v1+json"
_LAYER = "application/vnd.docker.image.rootfs.diff.tar.gzip"
_CERTIFICATES = Path("/etc/docker/certs.d")
_LOOPBACK = re.compile(r"(localhost|127(\.[0-9]+){3})(:[0-9]+)?")


def open_repository(name: str) -> Repository | None:
    """Log in to the repository of `name`. Return None if only the engine may reach it."""
    registry, repository = auth.resolve_repository_name(name.rpartition(":")[0])
    saved = {key.lower(): value for key, value in credentials(registry).items()}
    if saved.get("identitytoken"):
        return None
    login = (saved["username"], saved["password"]) if saved.get("username") else None
    certificate = _CERTIFICATES / registry / "ca.crt"
    trusted = str(certificate) if certificate.is_file() else ca_bundle() or True
    host = "registry-1.docker.io" if registry == auth.INDEX_NAME else registry
    # Like Docker, gpurig sends a password without HTTPS only to this machine.
    for scheme in ("https", "http") if _LOOPBACK.fullmatch(host) else ("https",):
        found = Repository(f"{scheme}://{host}", repository, login, trusted)
        with suppress(requests.ConnectionError, requests.Timeout):
            try:
                found.connect()
            except requests.HTTPError as error:
                raise push_failure(name, reason_of(error)) from None
            return found
    return None


def push_directly(repository: Repository, image: Image, name: str, progress: Progress) -> Pushed:
    tag, sent = name.rpartition(":")[2], 0
    try:
        blobs = repository.compressed_layers(tag)
        layers = {it.digest: it for it in image.layers}
        for digest, layer in layers.items():
            if digest not in blobs or not repository.has_blob(blobs[digest][0]):
                blobs[digest], is_new = _send_layer(repository, layer, progress)
                sent += is_new
        if not repository.has_blob(image.id):
            repository.put_blob(image.id, io.BytesIO(image.config))
        manifest = _manifest(image, [blobs[it.digest] for it in image.layers])
        repository.put_manifest(tag, io.BytesIO(manifest))
    except requests.RequestException as error:
        raise push_failure(name, reason_of(error)) from None
    return Pushed(name, digest_of(manifest), sent, len(layers) - sent)


def _send_layer(
    repository: Repository, layer: Layer, progress: Progress
) -> tuple[tuple[str, int], bool]:
    """Return the digest and size of the layer's blob, and whether it had to be sent."""
    with scratch() as folder:
        blob = compress_layer(layer, folder)
        if is_new := not repository.has_blob(blob.digest):
            with (
                progress.transfer(f"layer {layer.name[:40]}", blob.size) as report,
                _ReportingFile(blob.path, report) as content,
            ):
                repository.put_blob(blob.digest, content)
    return (blob.digest, blob.size), is_new


class _ReportingFile(io.BufferedReader, IO[bytes]):
    def __init__(self, path: Path, report: Callable[[int], None]) -> None:
        super().__init__(io.FileIO(path))
        self._report = report

    def read(self, size: int | None = -1, /) -> bytes:
        self._report(self.tell())
        return super().read(size)


def _manifest(image: Image, blobs: list[tuple[str, int]]) -> bytes:
    return json_bytes(
        {
            "schemaVersion": 2,
            "mediaType": MANIFEST,
            "config": {"mediaType": _CONFIG, "digest": image.id, "size": len(image.config)},
            "layers": [{"mediaType": _LAYER, "digest": it, "size": size} for it, size in blobs],
        }
    )
