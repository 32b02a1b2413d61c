"""Finds an image's configuration and layers in a Docker archive or an OCI layout.

The archive is untrusted. The number of its files and the size of its documents are limited, and no
name or link in it is ever looked up in this machine's file system.
"""

import io
import json
import os
import posixpath
import tarfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar

from gpurig.image.tar_reader import DAMAGE, Span, Window, head_of, mapped, walk_tar

_LARGEST_DOCUMENT = 10_000_000
_MOST_BLOBS = 2000
_MOST_LINKS = 8
_Layer = TypeVar("_Layer")


class MissingFile(ValueError):
    """The archive has no file of the name that was asked for."""

    def __init__(self, name: str) -> None:
        super().__init__(f"it lacks {name}")
        self.name = name


class ImageArchive(Generic[_Layer]):
    """The files of an image's archive, by name.

    A file is either a JSON document or a layer. `read_layer` turns a layer's bytes into whatever
    the caller needs to keep of it, because a compressed archive can be read only once.
    """

    def __init__(self, read_layer: Callable[[Window | io.BufferedReader], _Layer]) -> None:
        self._read_layer = read_layer
        # Each function returns a document, a layer, or the reason why the file is neither.
        self._blobs: dict[str, Callable[[], bytes | _Layer | Exception]] = {}
        self._links: dict[str, str] = {}

    def add_tar(self, source: Window | io.BufferedReader) -> None:
        """Add every file and link of a tar, which may be compressed."""
        for entry, content in walk_tar(source):
            name = _normal(entry.name)
            if isinstance(content, Window):
                self.add(name, content)
            elif content is not None:
                # The manifest comes last in a stream, so every file is read as it passes.
                self._put(name, partial(lambda blob: blob, self._read_blob(content)))
            elif entry.issym():
                self._links[name] = _normal(posixpath.join(posixpath.dirname(name), entry.linkname))
            elif entry.islnk():
                self._links[name] = _normal(entry.linkname)

    def add(self, name: str, content: Window) -> None:
        """Add one file, which is not read until it is asked for."""
        self._put(name, lambda: self._read_blob(Window(content.data, content.start, content.size)))

    def image(self) -> tuple[Any, Iterator[_Layer]]:
        """Return the parsed configuration of the archive's one image, and its layers in order."""
        if "manifest.json" in self._blobs:
            config, layers = self.docker_manifest()
        elif "index.json" in self._blobs:
            config, layers = self._oci_manifest()
        else:
            raise ValueError("it has neither a manifest.json nor an index.json")
        return json.loads(self.document(config)), map(self.layer, layers)

    def docker_manifest(self) -> tuple[str, list[str]]:
        """Return the file names of the configuration and the layers that manifest.json lists."""
        manifest = _only(json.loads(self.document("manifest.json")))
        return manifest["Config"], manifest["Layers"]

    def document(self, name: str) -> bytes:
        """Return the unparsed bytes of a JSON file."""
        if not isinstance(blob := self._blob(name), bytes):
            raise ValueError(f"{name} is not JSON")
        return blob

    def layer(self, name: str) -> _Layer:
        """Return what `read_layer` makes of a file."""
        if isinstance(blob := self._blob(name), (bytes, Exception)):
            reason = "it is not a tar" if isinstance(blob, bytes) else blob
            raise ValueError(f"its layer {name} is damaged: {reason}")
        return blob

    def _oci_manifest(self) -> tuple[str, list[str]]:
        """Follow index.json to the manifest for amd64, and return the file names that it lists."""
        document = json.loads(self.document("index.json"))
        for _ in range(_MOST_LINKS):
            if "manifests" not in document:
                return _blob_name(document["config"]), list(map(_blob_name, document["layers"]))
            # An index also lists other platforms, and attestations with the platform "unknown".
            listed = {it["digest"]: it for it in document["manifests"]}.values()
            images = [it for it in listed if _architecture(it) != "unknown"]
            amd64 = [it for it in images if _architecture(it) == "amd64"]
            document = json.loads(self.document(_blob_name(_only(amd64 or images))))
        raise ValueError("its indexes lead to no image")

    def _put(self, name: str, read: Callable[[], bytes | _Layer | Exception]) -> None:
        if len(self._blobs) >= _MOST_BLOBS:
            raise ValueError(f"it holds over {_MOST_BLOBS} files, as an unpacked image would")
        self._blobs[name] = read

    def _blob(self, name: str) -> bytes | _Layer | Exception:
        found = _normal(name)
        for _ in range(_MOST_LINKS):
            found = self._links.get(found, found)
        if found not in self._blobs:
            raise MissingFile(name)
        return self._blobs[found]()

    def _read_blob(self, content: Window | io.BufferedReader) -> bytes | _Layer | Exception:
        """Return damage as a value, since it matters only if the manifest names this file."""
        head = head_of(content)
        if head.lstrip().startswith((b"{", b"[")) and b"\0" not in head:
            return content.read(_LARGEST_DOCUMENT)
        try:
            return self._read_layer(content)
        except DAMAGE as error:
            return tarfile.ReadError(str(error))


@contextmanager
def open_image_archive(
    path: Path, read_layer: Callable[[Window | io.BufferedReader], _Layer]
) -> Iterator[ImageArchive[_Layer]]:
    """Open a tar, compressed or not, or the folder of an OCI layout."""
    archive = ImageArchive(read_layer)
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


def locate_layer(content: Window | io.BufferedReader) -> Span:
    """A `read_layer` that reads nothing, and returns where the layer lies in the archive's file."""
    if not isinstance(content, Window):
        raise tarfile.ReadError("it cannot be read in place")
    return Span(content.start, content.size)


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
