"""Edits the settings in Docker's daemon.json."""

from collections.abc import Mapping
from typing import Any


def without_runtime(settings: Mapping[str, Any], name: str) -> dict[str, Any]:
    """Returns the settings without a runtime. Docker would not start if it stayed the default."""
    others = {it: value for it, value in settings.get("runtimes", {}).items() if it != name}
    dropped = {
        "runtimes",
        *(["default-runtime"] if settings.get("default-runtime") == name else []),
    }
    kept = {key: value for key, value in settings.items() if key not in dropped}
    return kept | ({"runtimes": others} if others else {})


class FilterModule:
    def filters(self) -> dict[str, Any]:
        return {"gpurig_without_runtime": without_runtime}
