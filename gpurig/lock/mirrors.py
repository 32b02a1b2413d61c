"""Finds package servers in gpurig's settings, then in those of apt, conda and pip."""

import configparser
import os
import platform
import re
import subprocess
import tomllib
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from urllib.parse import quote

import yaml

from gpurig.credentials import without_credentials
from gpurig.findings import BadInput
from gpurig.lock.model import RELEASE_SUITE, Suite
from gpurig.text import decode

_SNAPSHOT_ID = "@SNAPSHOTID@"
APT_TEMPLATES = Path("/usr/share/python-apt/templates/Debian.info")


def debian_mirrors(suite: Suite, published: datetime | None) -> list[str]:
    """Return the addresses of the Debian archives to try, best first.

    A snapshot service is asked for the moment at which the locked index was `published`.
    """
    security = suite != RELEASE_SUITE
    setting = "GPURIG_DEBIAN_SECURITY_MIRROR" if security else "GPURIG_DEBIAN_MIRROR"
    if chosen := os.environ.get(setting):
        found = [chosen]
    else:
        found = [*_apt_sources(security), *_apt_default(security), *_apt_snapshot(security)]
    if not found:
        raise BadInput.of(
            "no-mirror",
            f"This machine's apt settings name no Debian archive for {suite}.",
            f"Set {setting} to the address of a Debian mirror: the folder that holds dists/.",
        )
    # An index reaches the snapshot service some hours after its own date.
    moment = published + timedelta(days=1) if published else datetime.now(UTC)
    snapshot = moment.astimezone(UTC).strftime("%Y%m%dT%H%M%SZ")
    return list(dict.fromkeys(url.replace(_SNAPSHOT_ID, snapshot).rstrip("/") for url in found))


def _apt_sources(security: bool) -> Iterator[str]:
    """Yield the archives that this machine's apt uses, if it runs Debian."""
    try:
        system = platform.freedesktop_os_release()
    except OSError:
        return
    if system.get("ID") != "debian":
        return
    host_suite = system.get("VERSION_CODENAME", RELEASE_SUITE) + ("-security" if security else "")
    listing = ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"]
    # Without these options, apt would take a second to read its lists of packages.
    listing += ["-oDir::State::Lists=/dev/null", "-oDir::State::Status=/dev/null"]
    listing += ["-oDir::Cache::PkgCache=", "-oDir::Cache::SrcPkgCache="]
    for uri in _output(*listing, f"Release: {host_suite}", "Component: main").split():
        if uri.startswith("mirror+file:"):  # As on Debian's cloud images.
            lines = _read(Path(uri.removeprefix("mirror+file:").rstrip("/")))
            yield from re.findall(r"^(?:https?|file):\S+", lines, re.MULTILINE)
        elif uri.startswith(("http:", "https:", "file:")):
            yield uri


def _apt_default(security: bool) -> list[str]:
    """Return Debian's archive as python-apt's template names it. Ubuntu has that file too."""
    suite = r"\S+-security" if security else "stable"
    stanza = rf"^Suite: {suite}\n(?:.+\n)*?BaseURI: (\S+)"
    return re.findall(stanza, _read(APT_TEMPLATES), re.MULTILINE)[:1]


def _apt_snapshot(security: bool) -> list[str]:
    """Return the snapshot service's address, which apt 2.7 and later know."""
    key = "Override::Label::Debian-Security" if security else "Origin::Debian"
    return _output(
        "apt-config", "dump", "--format", "%v%n", f"Acquire::Snapshots::URI::{key}"
    ).split()


def conda_channel(name: str) -> str:
    """Return the channel's address, without a closing slash."""
    if chosen := os.environ.get("GPURIG_CONDA_MIRROR"):
        return f"{chosen.rstrip('/').removesuffix(f'/{name}')}/{name}"
    for variable in ("CONDA_CHANNEL_ALIAS", "MAMBA_CHANNEL_ALIAS"):
        if alias := os.environ.get(variable):
            return f"{alias.rstrip('/')}/{name}"
    for settings in _condarc_files():
        if found := _channel_in_condarc(name, settings):
            return found
    from rattler import Channel

    return Channel(name).base_url.rstrip("/")


def _channel_in_condarc(name: str, settings: dict[str, Any]) -> str | None:
    match settings.get("mirrored_channels"):
        case dict(mirrored) if mirrored.get(name):
            return str(mirrored[name][0]).rstrip("/")
    for channel in map(str, settings.get("channels") or ()):
        if "://" in channel and channel.rstrip("/").endswith(f"/{name}"):
            return channel.rstrip("/")
    custom = settings.get("custom_channels")
    parent = (isinstance(custom, dict) and custom.get(name)) or settings.get("channel_alias")
    return f"{str(parent).rstrip('/')}/{name}" if parent else None


def _condarc_files() -> Iterator[dict[str, Any]]:
    home = Path.home()
    chosen = [Path(path) for path in map(os.environ.get, ("MAMBARC", "CONDARC")) if path]
    usual = [home / ".mambarc", home / ".condarc", home / ".conda/.condarc"]
    usual += [_config_home() / "conda/.condarc", Path("/etc/conda/.condarc")]
    for path in chosen + usual:
        try:
            settings = yaml.safe_load(os.path.expandvars(_read(path)))
        except yaml.YAMLError:
            raise _unreadable(path) from None
        if isinstance(settings, dict):
            yield settings


def pypi_index() -> str | None:
    """Return the configured Python index, or None to leave the choice to uv and its settings."""
    for variable in ("GPURIG_PYPI_MIRROR", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL"):
        if chosen := os.environ.get(variable):
            return chosen
    chosen_file = os.environ.get("PIP_CONFIG_FILE")
    if chosen_file == os.devnull:
        return None
    usual = [_config_home() / "pip/pip.conf", Path.home() / ".pip/pip.conf"]
    usual += [Path("/etc/pip.conf"), Path("/etc/xdg/pip/pip.conf")]
    for path in [Path(chosen_file), *usual] if chosen_file else usual:
        settings = configparser.RawConfigParser(strict=False)
        try:
            settings.read_string(_read(path))
        except configparser.Error:
            raise _unreadable(path) from None
        for section in ("install", "global"):
            for key in ("index-url", "index_url"):
                if index := settings.get(section, key, fallback=None):
                    return index
    return None


def uv_indexes() -> list[str]:
    """Return the indexes in uv's own settings, each with the credentials that uv would send."""
    listed = " ".join(
        os.environ.get(it, "") for it in ("UV_DEFAULT_INDEX", "UV_INDEX", "UV_EXTRA_INDEX_URL")
    )
    found = re.findall(r"(?:([\w.-]+)=)?(\S+)", listed)
    chosen = os.environ.get("UV_CONFIG_FILE")
    for path in (
        [Path(chosen)] if chosen else [_config_home() / "uv/uv.toml", Path("/etc/uv/uv.toml")]
    ):
        settings = tomllib.loads(_read(path))  # uv has read it, so it is valid.
        found += [(it.get("name", ""), it["url"]) for it in settings.get("index", ())]
        for table in (settings, settings.get("pip", {})):
            found += [
                ("", it) for it in (table.get("index-url"), *table.get("extra-index-url", ())) if it
            ]
    return [_with_login(name, url) for name, url in found]


def _with_login(name: str, url: str) -> str:
    start = "UV_INDEX_" + re.sub(r"\W", "_", name.upper())
    login = [quote(os.environ.get(f"{start}_{it}", ""), safe="") for it in ("USERNAME", "PASSWORD")]
    return (
        without_credentials(url).replace("://", f"://{':'.join(login)}@", 1) if any(login) else url
    )


def _unreadable(path: Path) -> BadInput:
    problem = f"{path} cannot be parsed, and may name the mirror to use."
    return BadInput.of("bad-settings", problem, "Mend that file, or see docs/clusters.md.")


def _config_home() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")


def _read(path: Path) -> str:
    try:
        return decode(path.read_bytes())
    except OSError:
        return ""


def _output(*command: str) -> str:
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=30).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""
