"""Explains why two images have different IDs."""

from collections.abc import Iterator
from dataclasses import fields

from gpurig.image.entries import Entry
from gpurig.image.oci import Image, Layer


def differences(first: Image, second: Image) -> list[str]:
    """Return one line for each file that differs between two images, naming its layer."""
    names = [[layer.name for layer in image.layers] for image in (first, second)]
    if names[0] != names[1]:
        return [f"the layers differ: {names[0]} and {names[1]}"]
    found = [
        f"layer {one.name}: {difference}"
        for one, other in zip(first.layers, second.layers, strict=True)
        if one.digest != other.digest
        for difference in list(_files_that_differ(one, other))
        or ["only hard links or tar headers differ"]
    ]
    if not found and first.config != second.config:
        return [f"the configuration differs: {first.config!r} and {second.config!r}"]
    return found


def _files_that_differ(first: Layer, second: Layer) -> Iterator[str]:
    with first.entries() as first_entries, second.entries() as second_entries:
        ones = {entry.path: entry for entry in first_entries}
        others = {entry.path: entry for entry in second_entries}
        for path in sorted(ones.keys() | others.keys()):
            if path not in ones or path not in others:
                yield f"/{path} is only in the {'first' if path in ones else 'second'} image"
            elif not ones[path].same_as(others[path]):
                yield f"/{path} differs in {_what_differs(ones[path], others[path])}"


def _what_differs(one: Entry, other: Entry) -> str:
    compared = [field.name for field in fields(Entry) if field.compare]
    return ", ".join(n for n in compared if getattr(one, n) != getattr(other, n)) or "content"
