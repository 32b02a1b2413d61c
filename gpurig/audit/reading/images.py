"""Reads an image from an archive, from Docker, or from the layers that gpurig has built.

The listings of layers are cached by digest, because Docker is slow to give out an image's files.
"""

import hashlib
import io
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

from pydantic import TypeAdapter

from gpurig.audit.model import Member
from gpurig.audit.names import OPTIONAL
from gpurig.audit.reading.elf import COMPILED_SYMBOLS
from gpurig.audit.reading.members import read_layer
from gpurig.audit.tree import Subject, Tree
from gpurig.findings import BadInput
from gpurig.image import tar_reader
from gpurig.image.archive_reader import open_image_archive
from gpurig.image.engine import Engine, engine_errors
from gpurig.image.oci import Image, Layer
from gpurig.image.tar_reader import DAMAGE, Window, head_of, mapped
from gpurig.progress import Progress
from gpurig.store.cache import atomic_write, cache_folder

FORMAT = 1


def read_archive(path: Path) -> Subject:
    """Read a Docker archive or an OCI layout. Its digests are unchecked, so nothing is cached."""
    with _damage_reported(str(path)), open_image_archive(path, read_archived_layer) as archive:
        config, layers = archive.image()
        return _subject(config.get("config"), layers)


def read_archived_layer(content: Window | io.BufferedReader) -> list[Member]:
    """List a layer of an archive, where a file of no bytes stands for an empty layer."""
    return read_layer(content) if head_of(content) else []


def read_built(image: Image) -> Subject:
    """Read an image that gpurig has just built, and cache the listing of each layer."""
    return _subject(json.loads(image.config).get("config"), map(_listing, image.layers))


def read_from_engine(engine: Engine, tag: str, progress: Progress) -> Subject:
    """Read an image that Docker has, from the cache if possible."""
    if subject := read_from_cache(engine, tag):
        return subject
    progress.say(f"Reading {tag} from Docker")
    with engine_errors(f"reading {tag}"), _damage_reported(tag):
        inspected = engine.client.api.inspect_image(tag)
        # The container never starts. Unlike `docker save`, an export makes no copy on disk first.
        with engine.container(inspected["Id"], ["none"], network_mode="none") as container:
            members = read_layer(io.BufferedReader(_Chunks(container.export())))
        store_listing(" ".join(_digests(inspected)), members)
        return _subject(inspected.get("Config"), [members])


def read_from_cache(engine: Engine, tag: str) -> Subject | None:
    """Read an image of Docker's from cached listings, or return None if any is missing.

    The cache has them for an image that was built or audited on this machine. An export is cached
    under all of the image's digests at once, and a built layer under its one digest.
    """
    engine.require(tag)
    with engine_errors(f"reading {tag}"):
        inspected = engine.client.api.inspect_image(tag)
    for keys in ([" ".join(_digests(inspected))], _digests(inspected)):
        with suppress(_CacheMiss):
            return _subject(inspected.get("Config"), map(_cached_listing, keys))
    return None


def _digests(inspected: Any) -> list[str]:
    return list(inspected["RootFS"].get("Layers") or ())


class _CacheMiss(Exception):
    pass


def _cached_listing(digest: str) -> list[Member]:
    if (members := load_listing(digest)) is None:
        raise _CacheMiss
    return members


def _listing(layer: Layer) -> list[Member]:
    """Return the members of a built layer, from the cache if possible."""
    if (members := load_listing(layer.digest)) is not None:
        return members
    with layer.open() as file:
        if isinstance(file, io.BytesIO):
            members = read_layer(Window(file.getvalue(), 0, layer.size))
        elif isinstance(file, io.BufferedReader) and not isinstance(file.raw, io.FileIO):
            # A layer of a base image is a part of its archive, and has no file to map.
            members = read_layer(file)
        else:
            with mapped(file) as data:
                members = read_layer(Window(data, 0, layer.size))
    store_listing(layer.digest, members)
    return members


def _subject(settings: Any, layers: Iterable[list[Member]]) -> Subject:
    """Stack the layers into a subject. `settings` is the `config` object of the image."""
    tree, settings = Tree(), settings or {}
    for members in layers:
        tree.add_layer(members)
    command = settings.get("Entrypoint") or settings.get("Cmd") or [None]
    return Subject(
        tree,
        is_whole_system=True,
        environment=dict(pair.partition("=")[::2] for pair in settings.get("Env") or ()),
        program=command[0] and str(command[0]),
        labels={key: str(value) for key, value in (settings.get("Labels") or {}).items()},
    )


@contextmanager
def _damage_reported(name: str) -> Iterator[None]:
    try:
        yield
    except (*DAMAGE, LookupError, TypeError, AttributeError) as error:
        has_wrong_shape = isinstance(error, LookupError | TypeError | AttributeError)
        reason = "its manifest or configuration has the wrong shape" if has_wrong_shape else error
        problem = f"{name} cannot be read as an archive of one image: {reason}."
        remedy = "Make it again with `docker save`. For a folder, wheel or library, use --path."
        raise BadInput.of("bad-archive", problem, remedy) from None


class _Chunks(io.RawIOBase):
    """A readable stream over an iterator of chunks of bytes."""

    def __init__(self, chunks: Any) -> None:
        self._chunks, self._rest = cast(Iterator[bytes], chunks), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any, /) -> int:
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


def load_listing(digest: str) -> list[Member] | None:
    """Return the cached members for a digest, or None if the cache has no usable listing."""
    try:
        return _listing_adapter().validate_json(_cache_path(digest).read_bytes())
    except (OSError, ValueError):
        return None


def store_listing(digest: str, members: list[Member]) -> None:
    """Cache the members for a digest.

    The digest must be one that Docker or gpurig computed, since an archive can claim any digest.
    """
    with suppress(OSError), atomic_write(_cache_path(digest)) as file:
        file.write(_listing_adapter().dump_json(members))


@cache
def _listing_adapter() -> TypeAdapter[list[Member]]:
    return TypeAdapter(list[Member])


def _cache_path(digest: str) -> Path:
    key = hashlib.sha256(_reader_digest() + digest.encode()).hexdigest()
    return cache_folder("audits") / f"{key}.v{FORMAT}.json"


@cache
def _reader_digest() -> bytes:
    """Return a digest of the code that makes listings, so that changing it invalidates them."""
    folder = Path(__file__).parent
    sources = [folder.parent / "model.py", folder.parent / "names.py", *sorted(folder.glob("*.py"))]
    sources.append(Path(tar_reader.__file__))
    return hashlib.sha256(
        b"".join([*map(Path.read_bytes, sources), *COMPILED_SYMBOLS, OPTIONAL.pattern.encode()])
    ).digest()
