"""Assembles the image of a lock: its layers, then its settings, variables and labels."""

from collections.abc import Callable, Iterator, Sequence

from gpurig.frameworks import enabled_frameworks
from gpurig.image.engine import LABEL
from gpurig.image.entries import Entry, directory, file
from gpurig.image.oci import Image, digest_of, make_image, memory_layer, timestamp
from gpurig.layers.account import account_entries
from gpurig.layers.build import OnLowest, build_layers
from gpurig.layers.environment import (
    CARRIED_LOCK,
    CARRIED_SPEC,
    IMAGE_LAYOUT,
    PROJECT,
    environment,
    login_script,
)
from gpurig.layers.plan import plan_layers
from gpurig.lock.file import lock_bytes
from gpurig.lock.model import Lock
from gpurig.sandbox.base import Sandbox
from gpurig.spec.dotfiles import Dotfile
from gpurig.spec.model import render
from gpurig.store.store import Store

_VIM_FALLBACK = """\
" Written by gpurig, for users with no home of their own, as under `docker run --user`.
if empty(glob('~/.vimrc') . glob('~/.vim/vimrc')) && filereadable('/etc/skel/.vimrc')
  let g:skip_defaults_vim = 1
  set runtimepath+=/etc/skel/.vim
  source /etc/skel/.vimrc
endif
"""


def assemble_image(
    lock: Lock,
    dotfiles: Sequence[Dotfile],
    store: Store,
    sandbox: Callable[[], Sandbox],
    on_lowest: OnLowest | None = None,
) -> Image:
    """Build the layers that the cache lacks, and return the image.

    The user's layer and the settings layer are small, so they are made in memory every time.
    """
    plans = plan_layers(lock)
    layers = build_layers(plans, lock, store, sandbox, on_lowest)
    if user := lock.spec.get("user"):
        kinds = list(zip((plan.kind for plan in plans), layers, strict=True))
        system = [layer for kind, layer in kinds if kind in ("os", "apt")]
        project = [layer for kind, layer in kinds if kind == "files"]
        layers.append(memory_layer("user", account_entries(str(user), system, project, dotfiles)))
    lock_digest = digest_of(lock_bytes(lock))
    layers.append(memory_layer("settings", settings_entries(lock, dotfiles)))
    settings = {
        "Env": [f"{name}={value}" for name, value in _image_variables(lock).items()],
        "Cmd": ["bash"],
        "Labels": _labels(lock, lock_digest),
        **({"User": user} if user else {}),
        **({"WorkingDir": PROJECT} if lock.files else {}),
    }
    return make_image(layers, settings, created=max(lock.debian.dates.values()))


def settings_entries(lock: Lock, dotfiles: Sequence[Dotfile]) -> Iterator[Entry]:
    """Yield the top layer: the spec, the lock, the login script and the dotfiles."""
    yield file(CARRIED_SPEC.lstrip("/"), render(lock.spec))
    yield file(CARRIED_LOCK.lstrip("/"), lock_bytes(lock))
    yield file("etc/profile.d/gpurig.sh", login_script(lock))
    yield file("etc/vim/vimrc.local", _VIM_FALLBACK)
    yield directory("root", mode=0o700)
    for dotfile in dotfiles:
        mode = 0o755 if dotfile.executable else 0o644
        for home in ("root", "etc/skel"):
            yield file(f"{home}/{dotfile.path}", dotfile.content, mode)


def _image_variables(lock: Lock) -> dict[str, str]:
    """Return the image's ENV, which is gpurig's variables on top of the base image's.

    A search path that both set lists gpurig's folders first and then the base image's.
    """
    variables = environment(lock)
    inherited = dict(pair.partition("=")[::2] for pair in (lock.base.env if lock.base else ()))
    for name in IMAGE_LAYOUT.search_paths.keys() & inherited.keys():
        variables[name] = ":".join(
            dict.fromkeys(filter(None, f"{variables[name]}:{inherited[name]}".split(":")))
        )
    return inherited | variables


def _labels(lock: Lock, lock_digest: str) -> dict[str, str]:
    """Return the image's labels.

    They are part of the image ID, so none may depend on the spec's file name, the tag or the day.
    """
    parts = [str(lock.spec.get("base", "Debian 12")), f"CUDA {lock.cuda}", f"Python {lock.python}"]
    for framework in enabled_frameworks(lock.features):
        if wheel := lock.wheel(framework.package.distribution):
            parts.append(f"{framework.title} {wheel.version}")
    return {
        "org.opencontainers.image.title": f"gpurig CUDA {lock.cuda}",
        "org.opencontainers.image.description": ", ".join(parts),
        "org.opencontainers.image.version": lock_digest.removeprefix("sha256:")[:12],
        "org.opencontainers.image.created": timestamp(max(lock.debian.dates.values())),
        LABEL: "image",
        "io.gpurig.gpus": ",".join(lock.gpus),
        "io.gpurig.lock": lock_digest,
    }
