"""Downloads a layer on a host, for --layers-url."""

from __future__ import annotations

import errno
import http.client
import re
import shutil
import time
from pathlib import Path

from ansible.module_utils.gpurig_findings import StepFailed
from ansible.module_utils.urls import open_url

_ATTEMPTS = 4


def download(url: str, path: Path) -> None:
    """Downloads a file, resuming from the bytes that an earlier attempt left."""
    for attempt in range(_ATTEMPTS):
        done = path.stat().st_size if path.exists() else 0
        try:
            reply = open_url(url, timeout=60, headers={"Range": f"bytes={done}-"} if done else {})
            with path.open("ab" if reply.status == 206 else "wb") as file:
                shutil.copyfileobj(reply, file, 1024 * 1024)
            if not reply.length:
                return
            reason = "the transfer was cut off"
        except (OSError, http.client.HTTPException) as error:
            status, reason = getattr(error, "code", 500), str(error)
            if status == 416:  # Nothing is left to send.
                return
            if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
                raise
            if status < 500 and status not in (408, 429):
                break
        time.sleep(2**attempt / 2)
    problem = f"Could not download {re.sub(r'//[^/]*@', '//', url)}: {reason}."
    remedy = "Serve the folder that --write-layers makes there."
    raise StepFailed("download-failed", problem, remedy)
