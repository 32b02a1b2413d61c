"""Locks a spec, and builds and packs what its hosts get."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gpurig.findings import Finding
from gpurig.host import variables
from gpurig.host.cards import card_table
from gpurig.host.packing import packed_folder, store_file
from gpurig.layers.build import prefixed_layers
from gpurig.layers.environment import PREFIX, Layout
from gpurig.layers.lock_sandbox import LockSandbox
from gpurig.lock.update import current_lock, prepare_store
from gpurig.progress import Progress
from gpurig.sandbox.machine import Machine
from gpurig.spec.project import Project
from gpurig.store.store import Store


@dataclass(frozen=True)
class Prepared:
    variables: dict[str, Any]
    # The lock's warnings.
    findings: Sequence[Finding] = ()

    @property
    def unpacked_bytes(self) -> int:
        return self._most("size")

    @property
    def packed_bytes(self) -> int:
        return self._most("packed_size")

    def _most(self, key: str) -> int:
        environments = self.variables["gpurig_environments"].values()
        return max((sum(layer[key] for layer in it["layers"]) for it in environments), default=0)


def prepare(
    project: Project,
    progress: Progress,
    *,
    prefixes: Sequence[str] | None = None,
    gpu: str | None = None,
    locked: bool = False,
    offline: bool = False,
) -> Prepared:
    """`prefixes` are the spec's in full, one for each home folder if it starts with ~."""
    machine, store = Machine(None, progress), Store(progress, offline)
    current = current_lock(project, store, LockSandbox(store, machine), locked, offline)
    lock = prepare_store(project, current, store).lock
    typed = project.spec.prefix or PREFIX
    if prefixes is None:  # Any home gives the sizes.
        prefixes = [typed.replace("~", "/home/admin")]
    environments = {}
    for layout in map(Layout, prefixes):
        layers = prefixed_layers(lock, layout, store, lambda: machine.sandbox)
        environments[layout.prefix] = variables.environment_variables(
            lock, layout, layers, progress
        )
    # Environments side by side would fight over one home, so only a spec that asks gets them.
    has_dotfiles = project.spec.prefix is None or project.spec.dotfiles
    return Prepared(
        {
            "gpurig_format": variables.FORMAT,
            "gpurig_prefix": typed,
            "gpurig_folder": str(packed_folder()),
            "gpurig_apt": variables.apt_packages(lock),
            "gpurig_glibc": variables.lowest_glibc(lock),
            "gpurig_cards": store_file(
                card_table(project.spec.stack, [gpu] if gpu else []), ".cards"
            ),
            "gpurig_dotfiles": variables.dotfiles_archive(project.dotfiles) if has_dotfiles else "",
            "gpurig_user": lock.spec.get("user", ""),
            "gpurig_environments": environments,
        },
        current.findings,
    )
