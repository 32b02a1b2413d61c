"""What differs between two locks."""

from dataclasses import dataclass

from gpurig.lock.model import Lock


@dataclass(frozen=True)
class Change:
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
    before, after = _pins(old) if old else {}, _pins(new)
    found = []
    for key in sorted(before.keys() | after.keys()):
        old_version, old_hash = before.get(key, (None, ""))
        new_version, new_hash = after.get(key, (None, ""))
        if old_hash == new_hash:
            continue
        if old_version == new_version:  # Another build of the same release.
            new_version = f"{new_version} (sha256 {new_hash[:12]})"
        found.append(Change(*key, old_version, new_version))
    return found


def _pins(lock: Lock) -> dict[tuple[str, str], tuple[str | None, str]]:
    # Two builds can need two versions of one package.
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
