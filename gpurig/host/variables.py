"""The playbook's variables, and the files that they name."""

import base64
import hashlib
import re
import shlex
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from gpurig.frameworks import FRAMEWORKS
from gpurig.host.manifest import manifest_bytes
from gpurig.host.packing import Packed, packed_folder, packed_layer, store_file
from gpurig.image.entries import file
from gpurig.image.oci import Layer, memory_layer
from gpurig.image.tars import tar_chunks
from gpurig.layers.assemble import settings_entries
from gpurig.layers.cache import layer_key
from gpurig.layers.environment import PREFIX, Layout, login_script, plain_variables, search_paths
from gpurig.lock.model import Lock
from gpurig.progress import Progress
from gpurig.spec.dotfiles import Dotfile
from gpurig.store.cache import atomic_write
from gpurig.store.store import file_sha256
from gpurig.versions import numbers

FORMAT = 1
_ROLES = {
    "cuda": re.compile(r"cuda|cudnn|nccl|compiler"),
    **{
        role[0]: re.compile("|".join([f"wheel-({role[1]})", *(it.name for it in member.bridges)]))
        for member in FRAMEWORKS
        if (role := member.binaries.role)
    },
}
# The glibc version that conda's packages are resolved for.
_OLDEST_GLIBC = "2.28"


def environment_variables(
    lock: Lock, layout: Layout, layers: Sequence[Layer], progress: Progress
) -> dict[str, Any]:
    """Compresses one prefix's layers, and returns its entry of gpurig_environments."""
    settings = list(settings_entries(lock, ()))
    if not layout.is_default:
        settings.append(file(f"{PREFIX.lstrip('/')}/bin/activate", activate_script(lock, layout)))
    layers = [*layers, memory_layer("settings", settings)]
    packs = [packed_layer(layer, progress) for layer in layers]
    listed = [
        {
            "name": layer.name,
            "role": next((it for it in _ROLES if _ROLES[it].fullmatch(layer.name)), "packages"),
            "digest": layer.digest,
            "size": layer.size,
            "files": len(packed.files),
            "file": packed.file,
            "sha256": packed.sha256,
            "packed_size": packed.stamp[0],
        }
        for layer, packed in zip(layers, packs, strict=True)
    ]
    manifest_id, manifest_file = _stored_manifest(layout, listed, packs)
    return {
        "id": manifest_id,
        "manifest": manifest_file,
        "layers": listed,
        "python": next(it["file"] for it in listed if it["name"] == "python"),
        "variables": plain_variables(lock, layout),
        "search_paths": {
            name: list(folders) for name, folders in search_paths(lock, layout).items()
        },
        "login_script": login_script(lock),
    }


def _stored_manifest(
    layout: Layout, layers: Sequence[Mapping[str, Any]], packs: Sequence[Packed]
) -> tuple[str, str]:
    """Returns the manifest's hash and its file's name. Making one takes long, so they are kept."""
    code = file_sha256(Path(__file__).with_name("manifest.py"))
    record = packed_folder() / layer_key(code, layout.prefix, layers)
    with suppress(OSError, ValueError):
        sha256, name = record.read_text().split()
        if name.startswith(file_sha256(packed_folder() / name)):
            return sha256, name
    manifest = manifest_bytes(layout, layers, [packed.files for packed in packs])
    sha256 = hashlib.sha256(manifest).hexdigest()
    name = store_file(base64.b64encode(zlib.compress(manifest, 1)), ".manifest")
    with atomic_write(record) as output:
        output.write(f"{sha256} {name}".encode())
    return sha256, name


def apt_packages(lock: Lock) -> list[str]:
    """Returns the apt packages without versions, since the lock's are only Debian 12's."""
    names = {request.partition("=")[0] for request in lock.debian.requests}
    return sorted(names | {"ca-certificates", "libgomp1"})


def lowest_glibc(lock: Lock) -> str:
    """Returns the oldest glibc that all the lock's packages run on.

    A wheel's name can list several platforms, and the wheel needs only the oldest of them.
    """
    needs = [_OLDEST_GLIBC]
    for wheel in lock.pypi.wheels:
        if not re.search(r"manylinux\d", wheel.file):
            tagged = [f"2.{minor}" for minor in re.findall(r"manylinux_2_(\d+)", wheel.file)]
            needs.append(min(tagged, key=numbers, default=_OLDEST_GLIBC))
    return max(needs, key=numbers)


def dotfiles_archive(dotfiles: Sequence[Dotfile]) -> str:
    """Stores the dotfiles in the cache as a tar in base64, and returns the file's name."""
    entries = (file(it.path, it.content, 0o755 if it.executable else 0o644) for it in dotfiles)
    return store_file(
        base64.b64encode(b"".join(tar_chunks(entries, add_parents=False))), ".dotfiles"
    )


def named_files(variables: Mapping[str, Any]) -> list[str]:
    """Returns the name of every file in the cache that the variables refer to."""
    names = [variables["gpurig_cards"], variables["gpurig_dotfiles"]]
    for environment in variables["gpurig_environments"].values():
        names += [environment["manifest"], *(layer["file"] for layer in environment["layers"])]
    return sorted(set(filter(None, names)))


class _Dumper(yaml.SafeDumper):
    """Marks whatever looks like a template, so that Ansible takes it as text."""

    def represent_text(self, text: str) -> yaml.ScalarNode:
        is_template = re.search(r"\{[{%#]", text)
        return self.represent_scalar("!unsafe", text) if is_template else self.represent_str(text)


_Dumper.add_representer(str, _Dumper.represent_text)


def write_variables(variables: Mapping[str, Any], path: Path) -> None:
    with atomic_write(path) as output:
        output.write(yaml.dump(dict(variables), Dumper=_Dumper, sort_keys=False).encode())


def activate_script(lock: Lock, layout: Layout) -> str:
    """Returns a script for sh to source. It also defines `deactivate`, which undoes it."""
    values = {name: shlex.quote(it) for name, it in plain_variables(lock, layout).items()}
    values["LANG"] = f'"${{LANG:-{values["LANG"]}}}"'
    for name, folders in search_paths(lock, layout).items():
        values[name] = shlex.quote(":".join(folders)) + f'"${{{name}:+:${name}}}"'
    saving = (f'unset _gpurig_{it}; [ -z "${{{it}+set}}" ] || _gpurig_{it}=${it}' for it in values)
    restoring = (
        f'    if [ -n "${{_gpurig_{it}+set}}" ]; then {it}=$_gpurig_{it}; else unset {it}; fi'
        for it in values
    )
    lines = [
        f"# Written by gpurig. Run `. {layout.prefix}/bin/activate`, and `deactivate` to leave.",
        'if [ "$(command -v deactivate)" = deactivate ]; then deactivate; fi',
        *saving,
        "deactivate() {",
        *restoring,
        "    unset -f deactivate",
        "}",
        *(f"export {name}={value}" for name, value in values.items()),
    ]
    return "\n".join(lines) + "\n"
