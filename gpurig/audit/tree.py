"""The audited file system, held in memory."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from gpurig.audit.model import Binary, Member
from gpurig.image.whiteouts import Whiteout, layer_steps, read_whiteout

# Linux follows at most this many links in one path.
_MOST_LINKS = 40
_LEFT_OUT = ("outside", "unreadable")
_PLAIN = Member("", "file")
Folder = dict[str, "Folder | Member"]


class Tree:
    """The folders, links and binaries of the thing that is audited.

    Links and `..` are followed within the tree, as in a container, so no path leads to a file of
    this machine.
    """

    def __init__(self) -> None:
        self._root: Folder = {}
        # The members whose names climb out of their archive, or that this user may not read.
        self.left_out: list[Member] = []

    def add_layer(self, members: Sequence[Member]) -> None:
        """Lay one layer of an image over the tree, applying its whiteouts."""
        self.left_out += [it for it in members if it.kind in _LEFT_OUT]
        for step in layer_steps([it for it in members if it.kind not in _LEFT_OUT]):
            if isinstance(step, Whiteout):
                self._apply_whiteout(step)
            else:
                self.add(step)

    def add(self, member: Member) -> None:
        """Add one member, creating the folders above it."""
        parent, name = posixpath.split(member.path.rstrip("/"))
        if member.kind in _LEFT_OUT:
            self.left_out.append(member)
            return
        if name in ("", ".") or read_whiteout(name):
            return
        folder = self._walk(parent, create=True)[1]
        if not isinstance(folder, dict):
            return
        if member.kind == "dir":
            if not isinstance(folder.get(name), dict):
                folder[name] = {}
        elif member.kind == "hardlink":
            if isinstance(linked := self._entry(member.text), Member):
                folder[name] = linked
        else:
            folder[name] = member if member.binary or member.text else _PLAIN

    def binary(self, path: str) -> tuple[str, Binary] | None:
        """Return the real path and the facts of the ELF file at `path`, or None."""
        real, node = self._walk(path)
        return (real, node.binary) if isinstance(node, Member) and node.binary else None

    def folder(self, path: str) -> str | None:
        """Return the real path of the folder at `path`, or None if there is none."""
        real, node = self._walk(path)
        return real if isinstance(node, dict) else None

    def names(self, path: str) -> list[str]:
        """Return the sorted names in the folder at `path`, or none if it is not a folder."""
        node = self._walk(path)[1]
        return sorted(node) if isinstance(node, dict) else []

    def text(self, path: str) -> str:
        """Return the text of one of the loader's settings files. Any other file gives no text."""
        node = self._walk(path)[1]
        return node.text if isinstance(node, Member) else ""

    def binaries(self) -> Iterator[tuple[str, Binary]]:
        """Yield every ELF file with its real path."""
        pending = [("", self._root)]
        while pending:
            path, folder = pending.pop()
            for name, node in folder.items():
                if isinstance(node, dict):
                    pending.append((f"{path}/{name}", node))
                elif node.binary:
                    yield f"{path}/{name}", node.binary

    def _apply_whiteout(self, whiteout: Whiteout) -> None:
        if isinstance(folder := self._walk(whiteout.folder)[1], dict):
            if whiteout.name is None:
                folder.clear()
            else:
                folder.pop(whiteout.name, None)

    def _entry(self, path: str) -> Folder | Member | None:
        """Return the node at `path`, without following a link in the path's last part."""
        parent, name = posixpath.split(path)
        folder = self._walk(parent)[1]
        return folder.get(name) if isinstance(folder, dict) else None

    def _walk(self, path: str, create: bool = False) -> tuple[str, Folder | Member | None]:
        """Return the real path that `path` leads to, and its node or else None."""
        names: list[str] = []
        nodes: list[Folder | Member] = [self._root]
        pending, links = path.split("/")[::-1], 0
        while pending:
            name, folder = pending.pop(), nodes[-1]
            if not isinstance(folder, dict) or links > _MOST_LINKS:
                return path, None
            if name == "..":
                del names[-1:], nodes[max(1, len(nodes) - 1) :]
            elif name not in ("", "."):
                node = folder.setdefault(name, {}) if create else folder.get(name)
                if node is None:
                    return path, None
                if isinstance(node, Member) and node.kind == "symlink":
                    links += 1
                    pending += node.text.split("/")[::-1]
                    if node.text.startswith("/"):
                        del names[:], nodes[1:]
                else:
                    names.append(name)
                    nodes.append(node)
        return "/" + "/".join(names), nodes[-1]


@dataclass(frozen=True)
class Subject:
    """The image, folder, wheel or library that is audited."""

    tree: Tree
    # False for a wheel or a folder, which gets libc and more from the system it is installed on.
    is_whole_system: bool
    environment: Mapping[str, str] = field(default_factory=dict)
    # The program that the image starts: the first word of its entry point or command.
    program: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
