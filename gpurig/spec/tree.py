"""Parses YAML into a tree of strings with line numbers.

The tree is built from parser events, because a loader would turn 3.10 into 3.1, drop a repeated
key, and nest without limit.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal, NoReturn

import yaml

from gpurig.spec.problems import Problems
from gpurig.spec.scanner import CurlyQuoted, yaml_events
from gpurig.spec.text import is_normalizing_whole_files, normalize_name, normalize_yaml

MOST_VALUES = 10_000
MOST_CHARACTERS = 1_000_000
MOST_DEPTH = 20
# A tag such as !!str only repeats what the key already says.
_TYPE_TAG = re.compile("tag:yaml.org,2002:(str|int|float|bool|null|timestamp|seq|map)")


@dataclass(frozen=True)
class Node:
    kind: Literal["text", "list", "mapping"]
    line: int
    text: str = ""
    # A mapping's keys and values alternate.
    children: list["Node"] = field(default_factory=list)
    # The text with the curly quotes that enclose it, where YAML does not need them as quotes.
    with_curly_quotes: str | None = None
    is_quoted: bool = False


def parse(text: str, problems: Problems) -> Node | None:
    """Return the root of the file's one document, or None if it is empty.

    Keys are normalized. Values are as written, without the line breaks at their ends.
    """
    if is_normalizing_whole_files():
        text = normalize_yaml(text)
    try:
        return _Builder(yaml_events(text, problems), problems).document()
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in (error.problem or ""):  # libyaml, reading ahead, can notice first.
            _too_deep(error.problem_mark.line + 1 if error.problem_mark else None, problems)
        # An unclosed bracket or quote is noticed lines later than where it has to be fixed.
        unclosed = error.context is not None and "block" not in error.context
        mark = error.context_mark if unclosed else error.problem_mark
        problems.stop(
            "spec-syntax",
            mark.line + 1 if mark else None,
            f"This is not valid YAML: {' '.join(filter(None, [error.context, error.problem]))}.",
            "Write one `key: value` to a line, line up the keys, close every bracket and quote, "
            "and put quotes round a value that holds brackets, as in 'ray[tune]'.",
        )
    except yaml.reader.ReaderError:
        unprintable = yaml.reader.Reader.NON_PRINTABLE.search(text)
        line = text.count("\n", 0, unprintable.start() if unprintable else 0) + 1
        problem = "This line holds a control character."
        problems.stop("spec-syntax", line, problem, "Save the spec as plain text.")


def _too_deep(line: int | None, problems: Problems) -> NoReturn:
    problem = f"Values are nested more than {MOST_DEPTH} deep."
    problems.stop("spec-limit", line, problem, "Write plain values and lists.")


def _scalar(event: yaml.ScalarEvent, line: int) -> Node:
    text = event.value.strip() if is_normalizing_whole_files() else event.value.strip("\n")
    source = event.style if isinstance(event.style, CurlyQuoted) else None
    return Node(
        "text", line, text, with_curly_quotes=source and str(source), is_quoted=bool(event.style)
    )


class _Builder:
    """Builds nodes from the parser's events, and enforces the limits on size and depth."""

    def __init__(self, events: Iterator[yaml.Event], problems: Problems) -> None:
        self._events = events
        self._problems = problems
        self._values = self._characters = 0
        self._anchors: dict[str, tuple[Node, int, int]] = {}

    def document(self) -> Node | None:
        root = None
        for event in self._events:
            if not isinstance(event, yaml.NodeEvent):
                continue
            node = self._node(event, depth=1)
            if node.kind == "text" and not node.text.strip():
                continue
            if root is not None:
                problem = "A second YAML document starts here."
                self._problems.stop("spec-syntax", node.line, problem, "Remove the `---` above.")
            root = node
        return root

    def _node(self, event: yaml.NodeEvent, depth: int) -> Node:
        line = event.start_mark.line + 1 if event.start_mark else 1
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event.anchor or "", line)
        if depth > MOST_DEPTH:
            _too_deep(line, self._problems)
        if (tag := vars(event).get("tag")) and not _TYPE_TAG.fullmatch(tag):
            problem = "YAML takes the ! at the start of this value for a tag, and would drop it."
            self._problems.add("spec-syntax", line, problem, "Put quotes round the value.")
        values, characters = self._values, self._characters
        if isinstance(event, yaml.ScalarEvent):
            node = _scalar(event, line)
        else:
            node = Node("list" if isinstance(event, yaml.SequenceStartEvent) else "mapping", line)
        self._count(1, len(node.text), line)
        while node.kind != "text" and isinstance(child := next(self._events), yaml.NodeEvent):
            item = self._node(child, depth + 1)
            is_key = node.kind == "mapping" and len(node.children) % 2 == 0
            node.children.append(replace(item, text=normalize_name(item.text)) if is_key else item)
        if event.anchor:
            size = (self._values - values, self._characters - characters)
            self._anchors[event.anchor] = (node, *size)
        return node

    def _alias(self, anchor: str, line: int) -> Node:
        if anchor not in self._anchors:
            problem = "This alias names no anchor above it."
            self._problems.stop("spec-syntax", line, problem, "Put quotes round the value.")
        node, values, characters = self._anchors[anchor]
        self._count(values, characters, line)
        return replace(node, line=line)

    def _count(self, values: int, characters: int, line: int) -> None:
        self._values += values
        self._characters += characters
        if self._values > MOST_VALUES or self._characters > MOST_CHARACTERS:
            self._problems.stop(
                "spec-limit",
                line,
                f"With its aliases expanded, the spec holds over {MOST_VALUES:,} values or 1 MB.",
                "List each package once, without aliases of aliases.",
            )
