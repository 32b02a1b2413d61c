"""Creates the account that a spec's `user` names, with its home folder."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from gpurig.findings import BadInput
from gpurig.image.base_image import merged_entries, text_of
from gpurig.image.entries import Entry, directory, file
from gpurig.image.oci import Layer
from gpurig.layers.environment import PROJECT
from gpurig.spec.dotfiles import Dotfile

_FIRST_ID = 1000


def account_entries(
    name: str, system: Sequence[Layer], project: Sequence[Layer], dotfiles: Sequence[Dotfile]
) -> Iterator[Entry]:
    """Yield the entries of the layer that adds the user `name` to the `system` layers.

    An ordinary account that the base image already has is reused. The user owns the home folder,
    the dotfiles and the folders of the `project` layers.
    """
    with merged_entries(system) as files:
        tables = {it: files.get(f"etc/{it}") for it in ("passwd", "group", "shadow", "gshadow")}
        texts = {table: text_of(entry) for table, entry in tables.items()}
    users, groups = ([it.split(":") for it in texts[t].splitlines()] for t in ("passwd", "group"))
    if existing := next((row for row in users if row[0] == name), None):
        uid, gid, home = int(existing[2]), int(existing[3]), existing[5].strip("/")
        if not _FIRST_ID <= uid < 65534:
            problem = f"user: {name} is one of the system's own accounts."
            raise BadInput.of("spec-bad-value", problem, "Choose another name.")
    else:
        taken = {row[2] for row in users + groups if len(row) > 2}
        uid = gid = next(it for it in itertools.count(_FIRST_ID) if str(it) not in taken)
        home = f"home/{name}"
        group = f"{name}-user" if any(row[0] == name for row in groups) else name
        rows = {"passwd": f"{name}:x:{uid}:{gid}::/{home}:/bin/bash", "shadow": f"{name}:!:::::::"}
        rows |= {"group": f"{group}:x:{gid}:", "gshadow": f"{group}:!::"}
        for table, old in tables.items():
            text = "".join(f"{line}\n" for line in [*texts[table].splitlines(), rows[table]])
            new = file(f"etc/{table}", text.encode(errors="surrogateescape"))
            if old or "shadow" not in table:
                yield replace(new, mode=old.mode, uid=old.uid, gid=old.gid) if old else new
    for entry in (*_home_entries(home, dotfiles), *_project_folders(project)):
        yield replace(entry, uid=uid, gid=gid)


def _home_entries(home: str, dotfiles: Sequence[Dotfile]) -> Iterator[Entry]:
    yield directory(home)
    for dotfile in dotfiles:
        *folders, _ = dotfile.path.split("/")
        yield from (
            directory(f"{home}/{it}") for it in itertools.accumulate(folders, "{}/{}".format)
        )
        yield file(
            f"{home}/{dotfile.path}", dotfile.content, 0o755 if dotfile.executable else 0o644
        )


def _project_folders(project: Sequence[Layer]) -> list[Entry]:
    """Return the project's folders, which the user owns so that programs can write there."""
    with merged_entries(project) as files:
        folders = (path for path, entry in files.items() if entry.kind == "dir")
        return [directory(it) for it in folders if f"/{it}/".startswith(f"{PROJECT}/")]
