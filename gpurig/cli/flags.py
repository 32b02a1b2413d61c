"""The help texts and conversions of the flags that several commands share."""

import sys
from pathlib import Path

from gpurig.paths import user_path

SPEC = "A shipped spec's name, or a path. Default: ./gpurig.yaml if present, else cuda10.2."
NEAREST_SPEC = "A path, or a shipped spec's name. Default: the gpurig.yaml here or above."
SANDBOX = "docker or chroot. Default: docker, or chroot for root when no engine answers."
JSON = "Print one JSON object on standard output."
JUNIT = "Write the checks' results to this JUnit XML file."
GPU = "A card, as in k80, 'RTX 3090', sm_37 or p2.xlarge. Can be repeated, or parted by commas."
DRIVER = "A driver version, as in 470.256.02, or a branch."
TARGET = {
    "image": "The target is this tag or archive. Default: the default spec's image.",
    "host": "The target is this machine over SSH, as in admin@box or admin@box:2222.",
    "key": "The private key for --host.",
    "local": "The target is this machine.",
    "python": "The target's Python for the GPU work. Default: from its PATH.",
}
# For the commands that fetch all of a lock's files.
FETCH = {
    "spec": SPEC,
    "locked": "Refuse a lock that is missing or out of date.",
    "offline": "Use the lock and the cache as they are, and download nothing.",
    "sandbox": SANDBOX,
    "json": JSON,
}


def words() -> list[str]:
    """Return the words after `--`. Invoke's own copy of them has lost their boundaries."""
    return sys.argv[sys.argv.index("--") + 1 :] if "--" in sys.argv else []


def path(value: str | None) -> Path | None:
    """Return an optional flag's path, with a leading ~ expanded."""
    return user_path(value) if value else None
