"""Gives Docker an image's lowest layers while the upper ones are still being built."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

from gpurig.findings import GpurigError
from gpurig.image.engine import LABEL, Engine
from gpurig.image.oci import Layer, make_image

# A smaller amount of new layers is not worth a separate load.
_WORTH_BYTES = 100 * 10**6


class Preloader:
    """Loads finished layers in the background, under temporary tags.

    The engine keeps those layers until `close`, so the load of the whole image can leave them out.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine, self._tags, self._pool = engine, ExitStack(), ThreadPoolExecutor(1)
        self._offered: Sequence[Layer] = ()
        self._loaded = 0

    def offer(self, lowest: Sequence[Layer]) -> None:
        """Queue a load of `lowest`, which is all the bottom layers that are finished so far."""
        self._offered = lowest
        self._pool.submit(self._load)

    def finish(self) -> None:
        """Wait for the load in progress, and cancel the loads that have not started."""
        self._pool.shutdown(cancel_futures=True)

    def close(self) -> None:
        """Finish, and remove the temporary tags."""
        self.finish()
        self._tags.close()

    def _load(self) -> None:
        layers = self._offered
        if sum(layer.size for layer in layers[self._loaded :]) < _WORTH_BYTES:
            return
        # A failure is ignored, since the load of the whole image will meet it and report it.
        with suppress(GpurigError):
            image = make_image(layers, {"Labels": {LABEL: "preload"}})
            if self._engine.reuses_layers and self._engine.bytes_to_send(image) >= _WORTH_BYTES:
                self._tags.enter_context(self._engine.loaded(image))
        self._loaded = len(layers)
