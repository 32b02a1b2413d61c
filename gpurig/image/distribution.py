"""The part of the OCI distribution protocol that a push needs."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any
from urllib.parse import urljoin
from urllib.request import parse_http_list, parse_keqv_list

import requests
from requests.auth import HTTPBasicAuth

MANIFEST = "application/vnd.docker.distribution.manifest.v2+json"
_ACCEPTED = {"Accept": f"{MANIFEST}, application/vnd.oci.image.manifest.v1+json"}
# A registry checks a big blob before it answers.
_TIMEOUT_SECONDS = (10, 600)
_MOST_TAGS_READ = 20


class Repository:
    """One repository of the registry at `origin`. Failures are the exceptions of requests."""

    def __init__(
        self, origin: str, name: str, login: tuple[str, str] | None, trusted: str | bool
    ) -> None:
        self._origin, self._name, self._login, self._trusted = origin, name, login, trusted
        self._session = requests.Session()
        # Without this, a line of .netrc would take the place of the registry's token.
        self._session.auth = lambda request: request

    def connect(self) -> None:
        self._request("GET", "/v2/")

    def compressed_layers(self, tag: str) -> dict[str, tuple[str, int]]:
        """Return the digest and size of the gzip blobs of some tags, by their layers' digests.

        Two programs compress one layer differently, so only an image's configuration can tell that
        the registry has it.
        """
        tags: list[str] = []
        with suppress(requests.HTTPError, ValueError):
            tags = self._request("GET", "tags/list").json().get("tags") or []
        found: dict[str, tuple[str, int]] = {}
        for it in dict.fromkeys([tag, *sorted(tags, key=_natural)[-_MOST_TAGS_READ:]]):
            with suppress(requests.HTTPError, ValueError, LookupError, TypeError):
                found.update(self._layers_of(it))
        return found

    def _layers_of(self, tag: str) -> Iterator[tuple[str, tuple[str, int]]]:
        manifest = self._request("GET", f"manifests/{tag}", headers=_ACCEPTED).json()
        config = self._request("GET", f"blobs/{manifest['config']['digest']}").json()
        for digest, blob in zip(config["rootfs"]["diff_ids"], manifest["layers"], strict=True):
            if blob["mediaType"].endswith("gzip"):
                yield digest, (blob["digest"], int(blob["size"]))

    def has_blob(self, digest: str) -> bool:
        try:
            self._request("HEAD", f"blobs/{digest}")
        except requests.HTTPError as error:
            if error.response.status_code != 404:
                raise
            return False
        return True

    def put_blob(self, digest: str, content: IO[bytes]) -> None:
        place = self._request("POST", "blobs/uploads/").headers["Location"]
        kind = {"Content-Type": "application/octet-stream"}
        self._request("PUT", place, content, params={"digest": digest}, headers=kind)

    def put_manifest(self, tag: str, manifest: IO[bytes]) -> None:
        self._request("PUT", f"manifests/{tag}", manifest, headers={"Content-Type": MANIFEST})

    def _request(
        self, method: str, path: str, body: IO[bytes] | None = None, **options: Any
    ) -> requests.Response:
        """Send a request, and again after logging in if the registry asks, as tokens expire."""
        url = urljoin(f"{self._origin}/v2/{self._name}/", path)
        if not url.startswith(f"{self._origin}/"):  # An upload may go to a storage service.
            options["headers"] = {**options.get("headers", {}), "Authorization": None}
        options |= {"data": body, "timeout": _TIMEOUT_SECONDS, "verify": self._trusted}
        response = self._session.request(method, url, **options)
        if response.status_code == 401:
            self._log_in(response.headers.get("WWW-Authenticate", ""))
            if body:
                body.seek(0)
            response = self._session.request(method, url, **options)
        response.raise_for_status()
        return response

    def _log_in(self, challenge: str) -> None:
        scheme, _, fields = challenge.partition(" ")
        # requests would encode text as Latin-1, and registries expect UTF-8.
        login = HTTPBasicAuth(*map(str.encode, self._login)) if self._login else None
        if scheme.lower() != "bearer":
            prepared = requests.Request("GET", self._origin, auth=login).prepare()
            self._session.headers["Authorization"] = prepared.headers.get("Authorization", "")
            return
        asked = parse_keqv_list(parse_http_list(fields))
        scope = {"service": asked.get("service"), "scope": f"repository:{self._name}:pull,push"}
        realm = str(asked.get("realm"))
        response = requests.get(
            realm, scope, auth=login, timeout=_TIMEOUT_SECONDS, verify=self._trusted
        )
        response.raise_for_status()
        token = response.json().get("token") or response.json().get("access_token")
        self._session.headers["Authorization"] = f"Bearer {token}"


def _natural(tag: str) -> list[str]:
    """Order v9 before v10, so that the last tags are likely to be the newest."""
    return [it.zfill(20) if it.isdigit() else it for it in re.split(r"(\d+)", tag)]


def reason_of(error: requests.RequestException) -> str:
    """Return what the registry gave as its reason, or else what went wrong on the way."""
    if error.response is None:
        return "it stopped answering." if "timed out" in str(error) else "the connection was lost."
    with suppress(ValueError, LookupError, TypeError):
        return "; ".join(it["message"] for it in error.response.json()["errors"])
    return f"HTTP {error.response.status_code} {error.response.reason}"
