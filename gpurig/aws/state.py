"""The files that this machine keeps for each launch.

They are in the user's state folder and not in the cache, because the cache can be emptied.
"""

import fcntl
import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from gpurig.aws.client import Account
from gpurig.findings import BadInput
from gpurig.store.cache import atomic_write

_FORMAT = 1
_LAUNCH_ID = re.compile("[0-9a-f]{16}")


def _root() -> Path:
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state"
    return Path(state).absolute() / "gpurig/aws"


def launch_folder(region: str, launch_id: str) -> Path:
    """Returns the folder of a launch's private key, host keys and ssh config."""
    # The ID comes from a tag, which anyone in the account can write, so it may be no safe path.
    name = launch_id if _LAUNCH_ID.fullmatch(launch_id) else _digest(launch_id)
    return _root() / region / name


def delete_launch_files(account: Account, name: str, launch_id: str) -> None:
    """Deletes the launch's folder, and any record of an unanswered request for it."""
    shutil.rmtree(launch_folder(account.region, launch_id), ignore_errors=True)
    if (attempt := _read_attempt(_attempt_path(account, name))).launch_id == launch_id:
        attempt.settle()


def regions_in_use() -> list[str]:
    """Returns the regions in which this machine has the files of a launch."""
    return sorted({folder.parent.name for folder in _root().glob("*/*") if folder.is_dir()})


@dataclass
class Attempt:
    """The record on disk of a request for an instance.

    It outlives a killed `aws-up`, so that the next run repeats the same request and gets the same
    instance.
    """

    path: Path
    launch_id: str
    # The subnet of a request whose answer is not known, if there is such a request.
    subnet: str | None = None

    def note(self, subnet: str) -> None:
        """Records that a request for an instance in this subnet is about to be sent."""
        self.subnet = subnet
        with atomic_write(self.path) as file:
            fields = {"format": _FORMAT, "launch": self.launch_id, "subnet": subnet}
            file.write(json.dumps(fields).encode())

    def settle(self) -> None:
        """Deletes the record, once the tags at AWS show whether there is an instance."""
        self.subnet = None
        self.path.unlink(missing_ok=True)


@contextmanager
def lock_name(account: Account, name: str) -> Iterator[Attempt]:
    """Locks a launch's name against other runs of `aws-up`, and yields its Attempt."""
    path = _attempt_path(account, name)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.with_suffix(".lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            problem = f"Another `aws-up` is working on {name} in {account.region}."
            remedy = "Wait for it, or give --name for a second instance."
            raise BadInput.of("aws-name-in-use", problem, remedy) from None
        yield _read_attempt(path)


def _read_attempt(path: Path) -> Attempt:
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
        fields = json.loads(path.read_bytes())
        return Attempt(path, fields["launch"], fields["subnet"])
    return Attempt(path, uuid.uuid4().hex[-16:])


def _attempt_path(account: Account, name: str) -> Path:
    return _root() / account.region / f"{_digest(f'{account.owner} {name}')}.json"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
