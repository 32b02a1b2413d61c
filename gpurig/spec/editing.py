"""Changes one key of a spec's text, and leaves every other line exactly as it is."""

import io
import re
from collections.abc import Callable, Sequence
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedSeq
from ruamel.yaml.error import YAMLError
from ruamel.yaml.util import load_yaml_guess_indent

from gpurig.findings import BadInput
from gpurig.spec.fields import LISTS
from gpurig.spec.problems import Problems
from gpurig.spec.text import normalize
from gpurig.spec.tree import parse


def with_items(text: str, key: str, added: Sequence[str], goes: Callable[[str], bool]) -> str:
    """Add items to a list, in place of those for which `goes` is true."""

    def change(old: Any) -> Any:
        items = old if isinstance(old, CommentedSeq) else _as_list(key, old)
        going = [at for at, it in enumerate(items) if goes(str(it))]
        # An item keeps its line, and with it its comment, if a new one takes its place.
        kept = dict(zip(going, added, strict=False))
        for at in reversed(going):
            # YAML takes the second bound in [a>=1, <2] for an item of its own.
            while at + 1 < len(items) and re.match("[<>=!]|~=", str(items[at + 1])):
                del items[at + 1]
            if at in kept:
                items[at] = kept[at]
            else:
                del items[at]
        items.extend(added[len(going) :])
        return items or None

    return _edited(text, key, change)


def with_value(text: str, key: str, value: str | None) -> str:
    """Set a key that has one value. None removes it."""
    return _edited(text, key, lambda _: value and YAML().load(value))


def _as_list(key: str, value: Any) -> CommentedSeq:
    items = CommentedSeq(it.strip() for it in re.findall(LISTS[key][1], str(value or "")))
    items.fa.set_flow_style()
    return items


def _edited(text: str, key: str, change: Callable[[Any], Any]) -> str:
    lines = text.splitlines(keepends=True)
    first, end = _lines_of(text, key)
    own = normalize("".join(lines[first:end]))
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 1 << 20
    try:
        data = yaml.load(own or f"{key}:")
        _, indent, offset = load_yaml_guess_indent(own or "a:")
        [name] = data
        data[name] = change(data[name])
    except (YAMLError, ValueError, TypeError):
        problem = f"The spec's {key} is written in a way that gpurig can read but not edit."
        raise BadInput.of("spec-syntax", problem, "Change that key by hand.") from None
    yaml.indent(sequence=max(indent or 0, (offset or 0) + 2), offset=offset or 0)
    if data[name] is not None:
        yaml.dump(data, new := io.StringIO())
    before = "".join(lines[:first])
    before += "\n" if before and not before.endswith("\n") else ""
    return before + (new.getvalue() if data[name] is not None else "") + "".join(lines[end:])


def _lines_of(text: str, key: str) -> tuple[int, int]:
    """Return the range of a key's lines without the comments after it, or the end of the text."""
    root, lines = parse(text, Problems("")), text.splitlines()
    assert root
    starts = [(it.text.lower().replace("-", "_"), it.line - 1) for it in root.children[::2]]
    first = dict(starts).get(key, len(lines))
    end = min((at for _, at in starts if at > first), default=len(lines))
    while end > first + 1 and re.match(r"\s*(#|$)|\.\.\.", lines[end - 1]):
        end -= 1
    return first, end
