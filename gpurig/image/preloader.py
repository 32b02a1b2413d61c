"""Gives Docker an image's lowest layers while the upper ones are still being built."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

from gpurig.findings import GpurigError
from gpurig.image.engine import LABEL, Engine
from gpurig.image.oci import Layer, make_image

# Less than this is not worth a load of its own.
_WORTH_BYTES = 100 * 10**6


class Preloader:
    """The engine keeps the layers until this is closed, so the real load can leave them out."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._tags, self._pool = engine, ExitStack(), ThreadPoolExecutor(1)
        self._offered: Sequence[Layer] = ()
        self._loaded = 0

    def offer(self, lowest: Sequence[Layer]) -> None:
        self._offered = lowest
        self._pool.submit(self._load)

    def finish(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def close(self) -> None:
        self.finish()
        self._tags.close()

    def _load(self) -> None:
        layers = self._offered
        if sum(layer.size for layer in layers[self._loaded :]) < _WORTH_BYTES:
            return
        # The real load meets the same fault, and reports it.
        with suppress(GpurigError):
            if self._engine.reuses_layers:
                image = make_image(layers, {"Labels": {LABEL: "preload"}})
                self._tags.enter_context(self._engine.loaded(image))
        self._loaded = len(layers)
