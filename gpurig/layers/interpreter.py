"""Keeps the image's Python unpacked in the cache, where it compiles the bytecode of new layers."""

from pathlib import Path

from gpurig.image.oci import Layer
from gpurig.image.unpack import unpack
from gpurig.layers.environment import PREFIX
from gpurig.store.cache import cache_folder, file_lock, mark_used, scratch


def interpreter_of(python_layer: Layer) -> Path:
    """Return the path of the layer's Python. Unpacking it takes longer than adding a wheel."""
    root = cache_folder("interpreters") / python_layer.digest.removeprefix("sha256:")
    interpreter = root / PREFIX.lstrip("/") / "bin" / "python"
    with file_lock(root.with_suffix(".lock")):
        if not root.exists():
            with scratch() as folder, python_layer.entries() as entries:
                unpack(entries, folder / "root", keep_owners=False)
                (folder / "root").rename(root)
    mark_used(interpreter)
    return interpreter
