"""Reads the dependencies of a setup.py, a setup.cfg or a pyproject.toml. None of them is run."""

import ast
import configparser
import re
import tomllib
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

from gpurig.revive.evidence import Evidence, Project, dropped, text_of
from gpurig.revive.readers.install_commands import declared_lines

PACKAGE_LISTS = ("setup.py", "setup.cfg", "pyproject.toml")
# A file's requirements, the Pythons that it allows, and whether it describes a package.
_Declared = tuple[list[str], str, bool]
_UNREADABLE = (
    SyntaxError,
    ValueError,
    RecursionError,
    MemoryError,  # Python's parser raises this for code that is nested too deeply.
    AttributeError,
    TypeError,
    configparser.Error,
)


def read(project: Project, earlier: Evidence) -> Evidence:
    """What a setup.py computes stays unknown until `gpurig lock` builds it in the sandbox."""
    path = project.package_list
    assert path
    text = text_of(path)
    parse = {".py": _setup_script, ".cfg": _setup_config, ".toml": _pyproject}[path.suffix]
    try:
        requests, pythons, is_package = parse(text)
    except _UNREADABLE as error:
        reason = f"It cannot be parsed: {str(error).partition(chr(10))[0] or 'it is too nested'}."
        return Evidence(findings=[dropped(path, None, path.name, reason)])
    comments_aside = (it for it in requests if not it.startswith("#"))
    return replace(
        declared_lines(
            ((_line_of(it, text), it.partition(" #")[0]) for it in comments_aside), path
        ),
        keys={"python range": (pythons, project.place(path))} if pythons else {},
        build_file=path if is_package else None,
    )


def _line_of(request: str, text: str) -> int:
    name = re.split(r"[^\w.-]", request)[0]
    found = re.search(rf"""(?m)(?:^\s*|["']){re.escape(name)}(?![\w.-])""", text)
    return text.count("\n", 0, found.end()) + 1 if found else 1


def _setup_script(text: str) -> _Declared:
    with warnings.catch_warnings(action="ignore"):
        nodes = list(ast.walk(ast.parse(text)))
    assigned = {
        target.id: node.value
        for node in reversed(nodes)
        if isinstance(node, ast.Assign)
        for target in node.targets
        if isinstance(target, ast.Name)
    }
    given = assigned | {it.arg: it.value for it in nodes if isinstance(it, ast.keyword) and it.arg}
    requests, pythons = (
        _strings(given.get(it), assigned) for it in ("install_requires", "python_requires")
    )
    return requests, "".join(pythons[:1]), bool(re.search(r"\bsetup *\(", text))


def _strings(node: ast.expr | None, assigned: dict[str, ast.expr]) -> list[str]:
    """Return the literal strings of a value, through lists, sums and plain variables."""
    match node:
        case ast.Constant(value=str(text)):
            return [it.strip() for it in text.splitlines() if it.strip()]
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [text for it in items for text in _strings(it, assigned)]
        case ast.BinOp(op=ast.Add(), left=left, right=right) if not isinstance(left, ast.Constant):
            return _strings(left, assigned) + _strings(right, assigned)
        case ast.Name(id=name) if name in assigned:
            return _strings(assigned[name], {k: v for k, v in assigned.items() if k != name})
    return []


def _setup_config(text: str) -> _Declared:
    config = configparser.ConfigParser(interpolation=None, strict=False)
    config.read_string(text)
    requests, pythons = (
        config.get("options", it, fallback="") for it in ("install_requires", "python_requires")
    )
    # It is the setup.py or the pyproject.toml beside it that makes a package.
    return [it.strip() for it in requests.splitlines() if it.strip()], pythons, False


def _pyproject(text: str) -> _Declared:
    tables = tomllib.loads(text)
    if project := tables.get("project"):
        requests = [str(it) for it in project.get("dependencies", [])]
        return requests, str(project.get("requires-python", "")), True
    poetry = tables.get("tool", {}).get("poetry", {})
    ranges = {
        name: _poetry_range(value)
        for name, value in poetry.get("dependencies", {}).items()
        if not (isinstance(value, dict) and value.get("optional"))
    }
    pythons = ranges.pop("python", "")
    return [name + it for name, it in ranges.items()], pythons, bool(poetry)


def _poetry_range(value: Any) -> str:
    """Translate Poetry's ^1.2 and ~1.2 into pip's terms."""
    if isinstance(value, dict) and "version" not in value:
        place = f"git+{value['git']}" if "git" in value else value.get("url") or value.get("path")
        return f" @ {place}"
    text = str(value["version"] if isinstance(value, dict) else value).replace(" ", "")
    found = re.fullmatch(r"([\^~]?)([0-9]+(?:\.[0-9]+)*)(\.\*)?", text)
    if not found:
        return text if re.match(r"[<>=!~]", text) and "|" not in text else ""
    if not found[1]:
        return f"=={text}"
    parts = [int(it) for it in found[2].split(".")]
    first_nonzero = next((at for at, it in enumerate(parts) if it), len(parts) - 1)
    raised = first_nonzero if found[1] == "^" else min(1, len(parts) - 1)
    return f">={found[2]},<{'.'.join(map(str, [*parts[:raised], parts[raised] + 1]))}"


def is_src_layout(build_file: Path) -> bool:
    """Whether the package can be imported only once it is installed."""
    return any((build_file.parent / "src").glob("*/__init__.py"))
