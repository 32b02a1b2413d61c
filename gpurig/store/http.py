"""Fetches one address into one file, resuming and retrying."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

import requests
from urllib3.exceptions import ProtocolError, ReadTimeoutError, SSLError

from gpurig.credentials import redact

ATTEMPTS = 5
FIRST_PAUSE_SECONDS = 0.5
STALL_SECONDS = 60
_LONGEST_PAUSE_SECONDS = 60
_CHUNK_BYTES = 64 * 1024
_CA_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT")
_WHERE_TO_LOG_IN = ". Put a login into the mirror's address, or into ~/.netrc"
_this_thread = threading.local()


class FetchError(Exception):
    """The download failed, and retrying will not help."""


class _TryAgain(Exception):
    def __init__(self, reason: str, pause: float = 0) -> None:
        super().__init__(reason)
        self.pause = pause


def ca_bundle() -> str | None:
    """Return the file of trusted certificates that the environment names, if any."""
    return next(filter(None, map(os.environ.get, _CA_VARIABLES)), None)


def fetch(
    url: str,
    destination: Path,
    most_bytes: int,
    report: Callable[[int], None] = lambda done: None,
    cancelled: threading.Event | None = None,
) -> None:
    """Download `url` to `destination`, resuming after the bytes that the file already holds."""
    cancelled = cancelled or threading.Event()
    destination.touch()
    furthest, failures = destination.stat().st_size, 0
    while True:
        try:
            return _attempt(url, destination, most_bytes, report, cancelled)
        except _TryAgain as error:
            # An attempt that made progress is no failure, so a poor connection still finishes.
            reached = destination.stat().st_size
            failures = 0 if reached > furthest else failures + 1
            furthest = max(furthest, reached)
            if failures == ATTEMPTS:
                raise FetchError(f"{error}, {ATTEMPTS} times") from None
            pause = max(error.pause, FIRST_PAUSE_SECONDS * 2 ** (failures - 1))
            if cancelled.wait(min(pause, _LONGEST_PAUSE_SECONDS)):
                raise FetchError("cancelled") from None


def _attempt(
    url: str,
    destination: Path,
    most_bytes: int,
    report: Callable[[int], None],
    cancelled: threading.Event,
) -> None:
    source = _from_disk if url.startswith("file:") else _from_server
    with source(url, destination.stat().st_size) as (done, chunks), destination.open("r+b") as file:
        file.truncate(done)
        file.seek(done)
        for chunk in chunks:
            done += len(chunk)
            if cancelled.is_set():
                raise FetchError("cancelled")
            if done > most_bytes:
                file.truncate(0)
                raise FetchError(f"it sent more than the {most_bytes:,} bytes expected")
            file.write(chunk)
            report(done)


@contextmanager
def _from_disk(url: str, offset: int) -> Iterator[tuple[int, Iterator[bytes]]]:
    path = Path(url2pathname(urlsplit(url).path))
    if not path.is_file():
        raise FetchError("no such file")
    with path.open("rb") as file:
        yield 0, iter(lambda: file.read(_CHUNK_BYTES), b"")


def _session() -> requests.Session:
    """Return this thread's session. A new TLS connection takes longer than most downloads."""
    if not hasattr(_this_thread, "session"):
        _this_thread.session = requests.Session()
    session: requests.Session = _this_thread.session
    return session


def _login_in(url: str) -> tuple[str, str] | None:
    """Return the address's own login, to which requests would prefer a line of .netrc."""
    parts = urlsplit(url)
    login = (unquote(parts.username or "", "latin-1"), unquote(parts.password or "", "latin-1"))
    return login if any(login) else None


@contextmanager
def _from_server(url: str, offset: int) -> Iterator[tuple[int, Iterator[bytes]]]:
    """Yield the offset at which the server's bytes start, and the bytes."""
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={offset}-"} if offset else {})
    try:
        with _session().get(
            url,
            headers=headers,
            auth=_login_in(url),
            stream=True,
            timeout=STALL_SECONDS,
            verify=ca_bundle() or True,
        ) as response:
            status = response.status_code
            if status == 416 and offset:  # Nothing is left to send.
                yield offset, iter(())
            elif status in (200, 206):
                # Some servers call a stored .tar.gz gzip-encoded, and its hash is of those bytes.
                chunks = response.raw.stream(_CHUNK_BYTES, decode_content=False)
                yield (offset if status == 206 else 0), chunks
            elif status in (408, 429) or status >= 500:
                pause = response.headers.get("Retry-After", "")
                raise _TryAgain(f"HTTP {status}", int(pause) if pause.isdecimal() else 0)
            else:
                raise FetchError(f"HTTP {status}{_WHERE_TO_LOG_IN * (status == 401)}")
    except requests.exceptions.SSLError as error:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            raise FetchError("its certificate is not trusted (see SSL_CERT_FILE)") from None
        raise _TryAgain("the TLS connection broke") from None
    except (requests.ConnectionError, requests.Timeout) as error:
        stalled = isinstance(error, requests.Timeout) or "timed out" in str(error)
        raise _TryAgain("it timed out" if stalled else "the connection failed") from None
    except ReadTimeoutError:
        raise _TryAgain("it timed out") from None
    except (ProtocolError, SSLError):
        raise _TryAgain("the transfer was cut off") from None
    except requests.RequestException as error:
        raise FetchError(redact(str(error))) from None
