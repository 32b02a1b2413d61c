"""Removes the containers and temporary images that killed builds left in Docker."""

from contextlib import suppress

from gpurig.findings import ToolFailed
from gpurig.image.engine import Engine, engine_errors


def remove_leftovers(dry: bool) -> tuple[int, int]:
    """Return how many containers and how many images were left. With `dry`, only count them."""
    with suppress(ToolFailed), engine_errors("looking for leftovers"):  # There may be no engine.
        engine = Engine()
        containers, tags = engine.leftovers()
        if not dry:
            engine.sweep()
        return len(containers), len(tags)
    return 0, 0
