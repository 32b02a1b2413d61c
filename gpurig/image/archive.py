"""Writes and opens an image as one tar.

The tar that gpurig writes is both an OCI layout and a Docker archive, so that every tool loads it.
"""

import io
import json
import os
import shutil
import tarfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, cast

from gpurig.findings import BadInput
from gpurig.image.archive_reader import ImageArchive, MissingFile, locate_layer, open_image_archive
from gpurig.image.compression import Blob, compress
from gpurig.image.entries import Entry, file, opener
from gpurig.image.oci import Image, Layer, digest_of, json_bytes
from gpurig.image.tar_reader import DAMAGE, Span, decompressed, open_span
from gpurig.image.tars import tar_chunks
from gpurig.store.cache import atomic_write, scratch

_MEDIA = "application/vnd.oci.image"


def archive_chunks(
    image: Image,
    tag: str,
    omit_lowest: int = 0,
    omitted: Collection[str] = (),
    blobs: Mapping[str, Blob] | None = None,
) -> Iterator[bytes]:
    """Yield the bytes of an image's archive.

    For an engine that has some layers, `omit_lowest` leaves out that many from the bottom, and
    `omitted` those with these digests. `blobs` has every layer compressed, to go in its place.
    """
    files = [_layer_file(it, blobs) for it in image.layers]
    kind = "layer.v1.tar+gzip" if blobs else "layer.v1.tar"
    manifest = json_bytes(
        {
            "schemaVersion": 2,
            "mediaType": f"{_MEDIA}.manifest.v1+json",
            "config": _descriptor("config.v1+json", image.id, len(image.config)),
            "layers": [_descriptor(kind, digest, it.size) for digest, it in files],
        }
    )
    names = {
        "io.containerd.image.name": _with_registry(tag),
        "org.opencontainers.image.ref.name": tag.rpartition(":")[2],
    }
    listed = _descriptor("manifest.v1+json", digest_of(manifest), len(manifest))
    index = {
        "schemaVersion": 2,
        "mediaType": f"{_MEDIA}.index.v1+json",
        "manifests": [listed | {"annotations": names}],
    }
    for_docker = {
        "Config": _blob(image.id),
        "RepoTags": [tag],
        "Layers": [entry.path for _, entry in files],
    }
    return tar_chunks(
        [
            file("oci-layout", json_bytes({"imageLayoutVersion": "1.0.0"})),
            file("index.json", json_bytes(index)),
            file("manifest.json", json_bytes([for_docker])),
            file(_blob(digest_of(manifest)), manifest),
            file(_blob(image.id), image.config),
            *(entry for digest, entry in files[omit_lowest:] if digest not in omitted),
        ]
    )


def _layer_file(layer: Layer, blobs: Mapping[str, Blob] | None) -> tuple[str, Entry]:
    if blobs:
        blob = blobs[layer.digest]
        return blob.digest, file(_blob(blob.digest), blob.path)
    return layer.digest, Entry(_blob(layer.digest), "file", 0o644, size=layer.size, open=layer.open)


def write_archive(image: Image, tag: str, path: Path, compressed: bool = False) -> None:
    """With `compressed`, each layer is compressed. The archive itself is always a plain tar."""
    with ExitStack() as stack:
        blobs = compress(image.layers, stack.enter_context(scratch())) if compressed else None
        with atomic_write(path) as output:
            output.writelines(archive_chunks(image, tag, blobs=blobs))


@contextmanager
def open_archive(path: Path) -> Iterator[Image]:
    """Open an archive from gpurig or `docker save`. Plain layers are read in place."""
    with path.open("rb") as source, ExitStack() as stack:
        try:
            tarfile.open(fileobj=source, mode="r:").close()
        except tarfile.TarError:
            raise _not_an_archive(path, "it is not an uncompressed tar") from None
        try:
            archive = stack.enter_context(open_image_archive(path, locate_layer))
            image = _image_in(archive, source, stack)
        except MissingFile as error:
            raise _not_an_archive(path, f"filename {error.name!r} not found") from None
        except (*DAMAGE, LookupError, TypeError, AttributeError) as error:
            raise _not_an_archive(path, str(error)) from None
        yield image


def names_an_archive(tag_or_path: str) -> bool:
    """Return whether the value of --image is an archive's path rather than a tag."""
    return tag_or_path.endswith(".tar") or os.path.isfile(tag_or_path)


@contextmanager
def checked_archive(path: Path) -> Iterator[Image]:
    """Open an archive that a user has named, and check each layer against its digest."""
    remedy = "Write one with `gpurig build-image --output`."
    if not path.is_file():
        raise BadInput.of("image-missing", f"There is no archive at {path}.", remedy)
    try:
        with open_archive(path) as image:
            for layer in image.layers:
                if not layer.is_intact():
                    raise tarfile.ReadError(f"layer {layer.name} does not match its digest")
            yield image
    except tarfile.TarError as error:
        raise BadInput.of("bad-archive", f"{path} is damaged: {error}.", remedy) from None


def _image_in(archive: ImageArchive[Span], source: IO[bytes], stack: ExitStack) -> Image:
    def layer(name: str, digest: str, made_by: str) -> Layer:
        span = archive.layer(name)
        with open_span(source, span) as stored:
            plain = decompressed(cast(io.BufferedReader, stored))
            if plain is stored:
                return Layer(made_by, digest, span.size, partial(open_span, source, span))
            # A layer's files are read in any order, which a compressed stream does not allow.
            path = stack.enter_context(scratch()) / "layer.tar"
            with path.open("wb") as copy:
                shutil.copyfileobj(plain, copy, 1 << 20)
        return Layer(made_by, digest, path.stat().st_size, opener(path))

    config_name, layer_names = archive.docker_manifest()
    config = archive.document(config_name)
    parsed = json.loads(config)
    digests = parsed["rootfs"]["diff_ids"]
    steps = [step for step in parsed.get("history") or () if not step.get("empty_layer")]
    names = [step.get("created_by", "").removeprefix("gpurig ") for step in steps]
    # The history is optional, and says nothing about the layers unless it has a step for each.
    names = names if len(names) == len(digests) else digests
    listed = zip(layer_names, digests, names, strict=True)
    return Image(config, tuple(layer(*parts) for parts in listed))


def _not_an_archive(path: Path, reason: str) -> BadInput:
    problem = f"{path} cannot be read as an archive of one image: {reason}."
    remedy = "Make it with `gpurig build-image --output` or `docker save`."
    return BadInput.of("bad-archive", problem, remedy)


def _descriptor(kind: str, digest: str, size: int) -> dict[str, object]:
    return {"mediaType": f"{_MEDIA}.{kind}", "digest": digest, "size": size}


def _blob(digest: str) -> str:
    return f"blobs/{digest.replace(':', '/')}"


def _with_registry(tag: str) -> str:
    """Return the tag with its registry spelt out, as containerd requires."""
    first, slash, _ = tag.partition("/")
    if not slash:
        return f"docker.io/library/{tag}"
    is_registry = first == "localhost" or "." in first or ":" in first
    return tag if is_registry else f"docker.io/{tag}"
