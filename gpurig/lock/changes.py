"""Lists the pins that differ between two locks."""

from dataclasses import dataclass

from gpurig.lock.model import Lock


@dataclass(frozen=True)
class Change:
    """A pin that was added (`old` is None), removed (`new` is None) or changed."""

    kind: str
    name: str
    old: str | None
    new: str | None

    def __str__(self) -> str:
        if self.old is None:
            return f"+ {self.kind} {self.name} {self.new}"
        if self.new is None:
            return f"- {self.kind} {self.name} {self.old}"
        return f"~ {self.kind} {self.name} {self.old} -> {self.new}"


def changes(old: Lock | None, new: Lock) -> list[Change]:
    """Return the changes, sorted by kind and name. Without an old lock, every pin is new."""
    before, after = _versions_and_hashes(old) if old else {}, _versions_and_hashes(new)
    changed = []
    for key in sorted(before.keys() | after.keys()):
        old_version, old_hash = before.get(key, (None, ""))
        new_version, new_hash = after.get(key, (None, ""))
        if old_hash == new_hash:
            continue
        if old_version == new_version:  # Only the hash tells two builds of one release apart.
            new_version = f"{new_version} (sha256 {new_hash[:12]})"
        changed.append(Change(*key, old_version, new_version))
    return changed


def _versions_and_hashes(lock: Lock) -> dict[tuple[str, str], tuple[str | None, str]]:
    """Map each pin's kind and name to a version for display and a hash for comparison."""
    # A name can have several pins, because two sources can need different versions of one build
    # requirement. Their versions and their hashes are then joined.
    versions: dict[tuple[str, str], dict[str, str]] = {}
    for kind, pin in lock.pins():
        versions.setdefault((kind, pin.name), {})[pin.sha256 or "open"] = pin.version
    return {
        **{
            key: (", ".join(sorted(it.values())), "".join(sorted(it)))
            for key, it in versions.items()
        },
        **{("dotfile", name): (sha[:12], sha) for name, sha in (lock.dotfiles or {}).items()},
    }
