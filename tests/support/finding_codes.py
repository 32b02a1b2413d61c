"""Finds, without running anything, the finding codes that source files can give.

The scan starts wherever a value is labelled as a code:

- the `code` field of a class such as Finding, and any `code=` keyword;
- the "code" key of a dict, and the `code` and `causes` keys of a YAML or TOML file;
- the argument of `pytest.mark.finding`.

It follows each such value back to string literals, through variables, constants, tables and the
parameters of functions. So it needs to know neither where a file is nor what a helper is called.
"""

import ast
import re
import tomllib
from collections import defaultdict

import yaml

# An f-string is reported as a glob pattern, with * for each of its fields.
CODE = re.compile(r"[a-z*][a-z0-9*_-]*")
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def codes_in(*folders):
    """Return each code that the files under the folders give, with the places that spell it."""
    files = sorted(path for folder in folders for path in folder.rglob("*") if path.is_file())
    found = list(PythonSource([path for path in files if path.suffix == ".py"]).codes())
    for path in files:
        if path.suffix == ".toml":
            found += [(code, str(path)) for code in codes_in_data(tomllib.loads(path.read_text()))]
        elif path.suffix in (".yml", ".yaml"):
            found += [(code, str(path)) for code in codes_in_data(yaml.safe_load(path.read_text()))]
    places = defaultdict(set)
    for code, place in found:
        if CODE.fullmatch(code):
            places[code].add(place)
    return {code: sorted(places[code]) for code in sorted(places)}


def codes_in_data(data):
    if isinstance(data, list):
        for item in data:
            yield from codes_in_data(item)
    elif isinstance(data, dict):
        for key, value in data.items():
            if key in ("code", "causes") and isinstance(value, str):
                yield from value.split() if key == "causes" else [value]
            else:
                yield from codes_in_data(value)


def last_name(node):
    """Return "b" for the expressions `b` and `a.b`, and None for any other."""
    return getattr(node, "id", None) or getattr(node, "attr", None)


def is_text(node, text):
    return isinstance(node, ast.Constant) and node.value == text


def parameters(definition):
    """Return the positional parameters of a function, or the fields of a class."""
    if isinstance(definition, ast.ClassDef):
        return [last_name(it.target) for it in definition.body if isinstance(it, ast.AnnAssign)]
    names = [it.arg for it in definition.args.posonlyargs + definition.args.args]
    return [name for name in names if name not in ("self", "cls")]


class PythonSource:
    """Python files, indexed so that a value can be followed from one to another by name."""

    def __init__(self, paths):
        self.paths = {ast.parse(path.read_text()): path for path in paths}
        self.parents, self.calls = {}, defaultdict(list)
        # For each name, the nodes that assign to it.
        self.targets = defaultdict(list)
        self.aliases = defaultdict(set)
        for module in self.paths:
            for node in ast.walk(module):
                self.parents.update(dict.fromkeys(ast.iter_child_nodes(node), node))
                if isinstance(node, ast.Call):
                    self.calls[last_name(node.func)].append(node)
                elif isinstance(node, ast.alias) and node.asname:
                    self.aliases[node.name].add(node.asname)
                elif isinstance(getattr(node, "ctx", None), ast.Store) and last_name(node):
                    self.targets[last_name(node)].append(node)

    def codes(self):
        """Yield each string that reaches a value labelled as a code, with its file and line."""
        pending = [value for node in self.parents for value in self.labelled(node)]
        visited = set()
        while pending:
            node = pending.pop()
            if node is None or node in visited:
                continue
            visited.add(node)
            if isinstance(node, ast.Constant | ast.JoinedStr):
                parts = getattr(node, "values", [node])
                text = [it.value if isinstance(it, ast.Constant) else "*" for it in parts]
                if all(isinstance(part, str) for part in text):
                    yield "".join(text), f"{self.paths[self.scopes(node)[-1]]}:{node.lineno}"
            else:
                pending += self.origins(node)

    def labelled(self, node):
        match node:
            case ast.keyword(arg="code"):
                return [node.value]
            case ast.Dict():
                pairs = zip(node.keys, node.values, strict=True)
                return [value for key, value in pairs if is_text(key, "code")]
            case ast.Call(func=ast.Attribute(attr="finding", value=ast.Attribute(attr="mark"))):
                return node.args
            case ast.AnnAssign(target=ast.Name(id="code"), annotation=ast.Name(id="str")):
                owner = self.parents[node]
                if isinstance(owner, ast.ClassDef):
                    return [node.value, *self.arguments(owner, "code")]
        return []

    def origins(self, node):
        """Return the expressions from which an expression can take its value."""
        match node:
            case ast.IfExp():
                return [node.body, node.orelse]
            case ast.BoolOp() | ast.Dict():
                return node.values
            case ast.Tuple() | ast.List() | ast.Set():
                return node.elts
            case ast.Subscript(slice=key) if not is_text(key, "code"):
                return [node.value]
            case ast.Call(func=ast.Attribute(attr="get")):
                return [node.func.value, *node.args[1:]]
            case ast.Call(func=ast.Name(id=name)):
                return self.returned(name, self.scopes(node)[-1])
            case ast.Name():
                return self.variable(node)
            case ast.Attribute(attr=name) if name.isupper():
                return self.assigned(self.targets[name])
        return []

    def variable(self, node):
        """Return what is assigned or passed to a name, in the nearest scope that has the name."""
        for scope in self.scopes(node):
            found = self.assigned(it for it in self.targets[node.id] if self.scopes(it)[0] is scope)
            if isinstance(scope, FUNCTIONS) and any(
                isinstance(it, ast.arg) and it.arg == node.id for it in ast.walk(scope.args)
            ):
                return found + self.arguments(scope, node.id)
            if found:
                return found
        # The name is imported, so it is a constant of some other module.
        return self.assigned(it for it in self.targets[node.id] if len(self.scopes(it)) == 1)

    def assigned(self, targets):
        values = []
        for target in targets:
            parent = self.parents[target]
            if isinstance(parent, ast.Tuple):
                values += self.column(parent, parent.elts.index(target))
            else:
                values.append(getattr(parent, "value", None) or getattr(parent, "iter", None))
        return values

    def column(self, target, index):
        """Return one column of the rows that `a, b, c = ...` can unpack.

        A row is a tuple of that length in the same file, or the arguments of a raised exception.
        Rows of unrelated tables are told apart by their lack of a hyphenated word in that column.
        """
        value = getattr(self.parents[target], "value", None)
        if isinstance(value, ast.Tuple):
            return value.elts[index : index + 1]
        cells = []
        for node in ast.walk(self.scopes(target)[-1]):
            row = node.elts if isinstance(node, ast.Tuple) else []
            if isinstance(node, ast.Raise) and last_name(value) == "args":
                row = getattr(node.exc, "args", [])
            if len(row) == len(target.elts):
                cells.append(row[index])
        return [it for it in cells if isinstance(it, ast.Constant) and "-" in str(it.value)]

    def arguments(self, definition, name):
        """Return what the calls of a function or class pass for one parameter, and its default."""
        names, called, defaults = parameters(definition), definition.name, {}
        required = 0
        if isinstance(definition, FUNCTIONS):
            defaults = dict(zip(names[::-1], definition.args.defaults[::-1], strict=False))
            required = len(names) - len(defaults)
            if called == "__init__":
                called = self.parents[definition].name
        values = [defaults.get(name)]
        for call in (it for alias in {called, *self.aliases[called]} for it in self.calls[alias]):
            unpacks = any(isinstance(it, ast.Starred) for it in call.args)
            # A call with too few arguments is to another function of that name, such as set.add.
            if unpacks or len(call.args) + len(call.keywords) >= required:
                values += [it.value for it in call.keywords if it.arg == name]
                values += [arg for at, arg in zip(names, call.args, strict=False) if at == name]
        return values

    def returned(self, name, module):
        functions = [it for it in module.body if isinstance(it, FUNCTIONS) and it.name == name]
        return [it.value for f in functions for it in ast.walk(f) if isinstance(it, ast.Return)]

    def scopes(self, node):
        """Return the functions around a node, from the innermost, and then its module."""
        found = []
        while node := self.parents.get(node):
            if isinstance(node, (*FUNCTIONS, ast.Module)):
                found.append(node)
        return found
