"""Finds an image's configuration and layers in a Docker archive or an OCI layout."""

import io
import json
import os
import posixpath
import tarfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from gpurig.audit.model import Member
from gpurig.audit.reading.content import mapped
from gpurig.audit.reading.layers import DAMAGE, Window, head_of, read_layer, walk_tar

_LARGEST_DOCUMENT = 10_000_000
_MOST_BLOBS = 2000
_MOST_LINKS = 8
# A document, a layer's listing, or why it is neither.
_Blob = bytes | list[Member] | Exception


class Archive:
    """Its files by name. No name in it is ever looked up on this machine."""

    def __init__(self) -> None:
        self._blobs: dict[str, Callable[[], _Blob]] = {}
        self._links: dict[str, str] = {}

    def add_tar(self, source: Window | io.BufferedReader) -> None:
        for entry, content in walk_tar(source):
            name = _normal(entry.name)
            if isinstance(content, Window):
                self.add(name, content)
            elif content is not None:
                # The manifest comes last in a stream, so everything is read as it passes.
                self._put(name, partial(lambda blob: blob, _read_blob(content)))
            elif entry.issym():
                self._links[name] = _normal(posixpath.join(posixpath.dirname(name), entry.linkname))
            elif entry.islnk():
                self._links[name] = _normal(entry.linkname)

    def add(self, name: str, content: Window) -> None:
        self._put(name, lambda: _read_blob(Window(content.data, content.start, content.size)))

    def image(self) -> tuple[Any, Iterator[list[Member]]]:
        """The configuration, and the layers from the lowest."""
        if "manifest.json" in self._blobs:
            manifest = _only(self._document("manifest.json"))
            config, layers = manifest["Config"], manifest["Layers"]
        elif "index.json" in self._blobs:
            manifest = self._oci_manifest()
            config, layers = _blob_name(manifest["config"]), map(_blob_name, manifest["layers"])
        else:
            raise ValueError("it has neither a manifest.json nor an index.json")
        return self._document(config), map(self._layer, layers)

    def _oci_manifest(self) -> Any:
        document = self._document("index.json")
        for _ in range(_MOST_LINKS):
            if "manifests" not in document:
                return document
            # An index also lists other platforms, and attestations.
            listed = {it["digest"]: it for it in document["manifests"]}.values()
            images = [it for it in listed if _architecture(it) != "unknown"]
            ours = [it for it in images if _architecture(it) == "amd64"]
            document = self._document(_blob_name(_only(ours or images)))
        raise ValueError("its indexes lead to no image")

    def _put(self, name: str, read: Callable[[], _Blob]) -> None:
        if len(self._blobs) >= _MOST_BLOBS:
            raise ValueError(f"it holds over {_MOST_BLOBS} files, as an unpacked image would")
        self._blobs[name] = read

    def _blob(self, name: str) -> _Blob:
        found = _normal(name)
        for _ in range(_MOST_LINKS):
            found = self._links.get(found, found)
        if found not in self._blobs:
            raise ValueError(f"it lacks {name}")
        return self._blobs[found]()

    def _document(self, name: str) -> Any:
        if not isinstance(blob := self._blob(name), bytes):
            raise ValueError(f"{name} is not JSON")
        return json.loads(blob)

    def _layer(self, name: str) -> list[Member]:
        if not isinstance(blob := self._blob(name), list):
            reason = "it is not a tar" if isinstance(blob, bytes) else blob
            raise ValueError(f"its layer {name} is damaged: {reason}")
        return blob


@contextmanager
def archive_at(path: Path) -> Iterator[Archive]:
    """A tar, compressed or not, or an OCI layout's folder."""
    archive = Archive()
    with ExitStack() as stack:

        def window(file: Path) -> Window:
            with file.open("rb") as opened:
                data = stack.enter_context(mapped(opened))
            return Window(data, 0, len(data))

        if path.is_dir():
            for parent, _, names in os.walk(path):
                for file in (Path(parent, name) for name in names):
                    if file.is_file() and not file.is_symlink():
                        archive.add(file.relative_to(path).as_posix(), window(file))
        else:
            archive.add_tar(window(path))
        yield archive


def _read_blob(content: Window | io.BufferedReader) -> _Blob:
    head = head_of(content)
    if head.lstrip().startswith((b"{", b"[")) and b"\0" not in head:
        return content.read(_LARGEST_DOCUMENT)
    try:
        return read_layer(content) if head else []
    except DAMAGE as error:
        return tarfile.ReadError(str(error))


def _only(images: Any) -> Any:
    if len(images) != 1:
        raise ValueError(f"it holds {len(images)} images")
    return images[0]


def _architecture(descriptor: Any) -> Any:
    return descriptor.get("platform", {}).get("architecture")


def _blob_name(descriptor: Any) -> str:
    return f"blobs/{descriptor['digest'].replace(':', '/')}"


def _normal(name: str) -> str:
    return posixpath.normpath(f"/{name}").lstrip("/")
