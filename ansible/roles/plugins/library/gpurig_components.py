#!/usr/bin/python
"""Adds components such as non-free to the host's own apt sources for its distribution.

They are edited in place, since a second entry for an archive must repeat the first one's options.
"""

from __future__ import annotations

import re
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

_ARGUMENTS = {
    "origin": {"required": True},
    "components": {"type": "list", "elements": "str"},
    "restore": {"type": "bool", "default": False},
}


def _with_components(text: str, is_deb822: bool, number: int, components: list[str]) -> str:
    """Adds components to one source. `number` is its stanza or line, counted from 1."""
    added = "".join(f" {name}" for name in components)
    if is_deb822:
        fields = list(re.finditer(r"(?mi)^Components:.*?(?=\s*$)", text))
        stanzas = [
            it for it in re.finditer(r"(?m)(^.*\S.*\n?)+", text) if re.search(r"(?m)^\w", it[0])
        ]
        start, stop = stanzas[number - 1].span()
        end = next(field.end() for field in fields if start <= field.start() < stop)
        return text[:end] + added + text[end:]
    lines = text.split("\n")
    lines[number - 1] = re.sub(r"(?=\s*(#|$))", added, lines[number - 1], count=1)
    return "\n".join(lines)


def _restore(components: list[str]) -> bool:
    """Puts back each earlier file that differs from today's in nothing but the components."""

    def other_words(path: Path) -> list[str]:
        return [word for word in path.read_text().split() if word not in components]

    changed = False
    for backup in [*Path("/etc/apt").glob("*.orig"), *Path("/etc/apt").glob("*.d/*.orig")]:
        path = backup.with_suffix("")
        if path.exists() and other_words(path) == other_words(backup):
            path.write_bytes(backup.read_bytes())
            backup.unlink()
            changed = True
    return changed


def main() -> None:
    module = AnsibleModule(_ARGUMENTS)
    if module.params["restore"]:
        module.exit_json(changed=_restore(module.params["components"]))
    columns = "$(REPO_URI)|$(RELEASE)|$(COMPONENT)|$(SOURCESENTRY)"
    listing = ["apt-get", "indextargets", "--format", columns, f"Origin: {module.params['origin']}"]
    output = module.run_command(listing, check_rc=True, expand_user_and_vars=False)[1]
    rows = [line.split("|") for line in output.splitlines()]
    enabled = {tuple(row[:3]) for row in rows}
    absent: dict[str, set[str]] = {}
    for uri, release, component, entry in rows:
        if component == "main":
            wanted = module.params["components"]
            absent.setdefault(entry, set()).update(
                name for name in wanted if (uri, release, name) not in enabled
            )
    edits = {tuple(entry.rsplit(":", 1)): sorted(names) for entry, names in absent.items() if names}
    for (name, number), components in edits.items():
        # apt ignores files that end in .orig, without a warning.
        path, backup = Path(name), Path(f"{name}.orig")
        if not backup.exists():
            backup.write_bytes(path.read_bytes())
        text = _with_components(
            path.read_text(), path.suffix == ".sources", int(number), components
        )
        Path(f"{name}.save").write_text(text)
        module.atomic_move(f"{name}.save", name)
    module.exit_json(changed=bool(edits))


if __name__ == "__main__":
    main()
