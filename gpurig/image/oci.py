"""The types for an image and its layers, and the OCI configuration that ties them together."""

import hashlib
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import IO

from gpurig.findings import BadInput
from gpurig.image.entries import Entry, content_sha256, open_tar, read_tar
from gpurig.image.tars import tar_chunks

_NAME_PART = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_REGISTRY = r"[a-zA-Z0-9.-]+(?::[0-9]+)?"
_TAG = re.compile(rf"((?:{_REGISTRY}/)?{_NAME_PART}(?:/{_NAME_PART})*)(:\w[\w.-]{{0,127}})?", re.A)


@dataclass(frozen=True)
class Layer:
    """One layer of an image. `digest`, `size` and `open` are all of the uncompressed tar."""

    name: str
    digest: str
    size: int
    open: Callable[[], IO[bytes]] = field(compare=False, repr=False)

    def is_intact(self) -> bool:
        """Read the whole layer, and return whether it matches its digest."""
        return self.digest == f"sha256:{content_sha256(self.open)}"

    @contextmanager
    def entries(self) -> Iterator[list[Entry]]:
        """Yield the layer's entries, whose content can be read until the context ends."""
        with self.open() as stream, open_tar(stream) as archive:
            yield list(read_tar(archive))


@dataclass(frozen=True)
class Image:
    """An image: the exact bytes of its configuration, and its layers from the bottom up."""

    config: bytes
    layers: tuple[Layer, ...]

    @property
    def id(self) -> str:
        return digest_of(self.config)

    @property
    def environment(self) -> dict[str, str]:
        settings = json.loads(self.config).get("config") or {}
        return dict(pair.partition("=")[::2] for pair in settings.get("Env") or ())


def make_image(
    layers: Sequence[Layer], settings: Mapping[str, object], created: datetime | None = None
) -> Image:
    """Make an image of the layers. `settings` is the OCI `config` object: Env, Labels and so on."""
    time = timestamp(created or datetime.now(UTC))
    config = {
        "architecture": "amd64",
        "os": "linux",
        "created": time,
        "config": settings,
        "rootfs": {"type": "layers", "diff_ids": [layer.digest for layer in layers]},
        "history": [{"created": time, "created_by": f"gpurig {layer.name}"} for layer in layers],
    }
    return Image(json_bytes(config), tuple(layers))


def memory_layer(name: str, entries: Iterable[Entry]) -> Layer:
    """Make a layer that is kept in memory, which suits only a few small files."""
    content = b"".join(tar_chunks(entries))
    return Layer(name, digest_of(content), len(content), partial(io.BytesIO, content))


def timestamp(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def json_bytes(document: object) -> bytes:
    """Return compact JSON with sorted keys, so that equal documents have equal digests."""
    return json.dumps(document, sort_keys=True, separators=(",", ":")).encode()


def digest_of(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def full_tag(tag: str) -> str:
    """Return the tag with `:latest` added if it has no version. Refuse one that Docker would."""
    match = _TAG.fullmatch(tag) if len(tag) <= 255 else None
    if not match:
        remedy = "Use a lower-case name and an optional version, as in team/env:v1."
        raise BadInput.of("bad-flag", f"{tag!r} is not a valid image tag.", remedy)
    return match[1] + (match[2] or ":latest")
