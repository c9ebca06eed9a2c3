"""Walks a file's tree once, and keeps the few nodes that porting looks at."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from tfpipe.convert.port import python2_names

Import = ast.Import | ast.ImportFrom

_ROOTS = ("tensorflow", "tf_slim", "sys")
_CONVENTIONAL = {"tf": "tensorflow", "slim": "tensorflow.contrib.slim"}
_PROBING_ERRORS = {"NameError", "ImportError", "ModuleNotFoundError"}
_VERSION_TESTS = {"version_info", "sys.version", "python_version", "PY2", "PY3"}
_CONSUMERS = {"list", "tuple", "set", "dict", "sorted", "sum", "min", "max", "enumerate", "zip"}
_CHILDLESS = (ast.Constant, ast.expr_context, ast.operator, ast.cmpop, ast.boolop, ast.unaryop)
_NO_CHILDREN = {str, int, type(None), *_CHILDLESS}.union(*(k.__subclasses__() for k in _CHILDLESS))


@dataclass(frozen=True, eq=False)
class Origin:
    """The imports that bind one name. One at the top of the file stands for them all."""

    imports: tuple[Import, ...]


@dataclass(frozen=True, slots=True)
class Reference:
    """A name such as `tf.nn.relu` that leads into TensorFlow, tf_slim or `sys`."""

    node: ast.Name | ast.Attribute
    root: str  # what the first name stands for
    attributes: tuple[str, ...]
    origin: Origin
    call: ast.Call | None

    @property
    def name(self) -> str:
        return ".".join((self.root, *self.attributes))


@dataclass
class Scan:
    """Scopes are not told apart: a name that is bound anywhere counts as bound everywhere."""

    imports: list[Import] = field(default_factory=list)  # in the order of the file
    top_imports: set[Import] = field(default_factory=set)
    references: list[Reference] = field(default_factory=list)
    bound: set[str] = field(default_factory=set)
    old_builtins: list[ast.Name] = field(default_factory=list)
    old_methods: list[ast.Call] = field(default_factory=list)
    consumed: set[ast.Call] = field(default_factory=set)  # calls that are only looped over
    statements: set[ast.AST] = field(default_factory=set)  # expressions that stand alone
    divisions: list[ast.BinOp | ast.AugAssign] = field(default_factory=list)
    guarded: set[int] = field(default_factory=set)  # lines that already allow for both Pythons
    opening: list[Import] = field(default_factory=list)  # the imports that the file starts with
    code_starts: tuple[int, int] | None = None  # the line and column of what follows those

    @property
    def has_star_import(self) -> bool:
        return any(node.names[0].name == "*" for node in self.imports)


def bindings(node: Import) -> Iterable[tuple[ast.alias, str, str]]:
    """Each alias, the name that it binds and the full name of what that stands for."""
    for alias in node.names:
        if isinstance(node, ast.ImportFrom):
            module = "." * node.level + (node.module or "")
            yield alias, alias.asname or alias.name, f"{module}.{alias.name}"
        else:
            target = alias.name if alias.asname else alias.name.partition(".")[0]
            yield alias, alias.asname or target, target


def imported_names(node: Import) -> list[str]:
    """The full name of each thing that `node` loads."""
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    return [target for _, _, target in bindings(node)]


def scan(tree: ast.Module) -> Scan:
    found = Scan()
    chains: list[tuple[ast.Name, Any]] = []  # the first name, and the whole
    calls: dict[ast.AST, ast.Call] = {}
    assignments: dict[ast.AST, str] = {}
    loops: list[ast.expr] = []
    # This loop is most of the time that a plain file takes, hence no visitor and no isinstance.
    pending: list[Any] = list(tree.body)
    while pending:
        node = pending.pop()
        kind = type(node)
        if kind in _NO_CHILDREN:
            continue
        if kind is ast.Name:
            if type(node.ctx) is ast.Load:
                chains.append((node, node))
            else:
                found.bound.add(node.id)
        elif kind is ast.Attribute:
            first = node.value
            while type(first) is ast.Attribute:
                first = first.value
            if type(first) is ast.Name:
                chains.append((first, node))
            else:
                pending.append(first)
        elif kind is ast.Call:
            calls[node.func] = node
            pending.append(node.func)
            pending += node.args
            pending += [keyword.value for keyword in node.keywords]
        else:
            if kind is ast.Assign:
                if type(node.targets[0]) is ast.Name:
                    assignments[node.value] = node.targets[0].id
            elif kind is ast.For or kind is ast.comprehension:
                loops.append(node.iter)
            elif kind in _RECORDED:
                _record(node, found)
            for name in node._fields:
                child = getattr(node, name)
                if type(child) is list:
                    pending += child
                else:
                    pending.append(child)
    found.imports.sort(key=lambda node: (node.lineno, node.col_offset))
    _find_opening(tree, found)
    _find_python_2(chains, calls.values(), loops, found)
    _resolve(chains, calls, assignments, found)
    return found


_RECORDED = {
    *(ast.Expr, ast.BinOp, ast.AugAssign, ast.arg, ast.FunctionDef, ast.AsyncFunctionDef),
    *(ast.ClassDef, ast.ExceptHandler, ast.Import, ast.ImportFrom, ast.Try, ast.If),
}


def _record(node: ast.AST, found: Scan) -> None:
    match node:
        case ast.Expr(value=ast.Name() | ast.Call(func=ast.Attribute(attr="setdefaultencoding"))):
            found.statements.add(node.value)
        case ast.BinOp(op=ast.Div()) | ast.AugAssign(op=ast.Div()):
            found.divisions.append(node)
        case ast.arg():
            found.bound.add(node.arg)
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() | ast.ExceptHandler():
            found.bound.add(node.name or "")
        case ast.Import() | ast.ImportFrom():
            found.imports.append(node)
            found.bound.update(name for _, name, _ in bindings(node))
        case ast.Try() | ast.If() if node.lineno not in found.guarded and _is_guard(node):
            found.guarded.update(range(node.lineno, (node.end_lineno or 0) + 1))


def _is_guard(node: ast.Try | ast.If) -> bool:
    if isinstance(node, ast.If):
        return not _VERSION_TESTS.isdisjoint(_words(node.test))
    caught = {word for handler in node.handlers for word in _words(handler.type)}
    only_imports = all(isinstance(statement, Import) for statement in node.body)
    return only_imports or not caught.isdisjoint(_PROBING_ERRORS)


def _words(test: ast.expr | None) -> list[str]:
    """The names that a test starts with, or that a handler lists."""
    while isinstance(test, ast.Compare | ast.Subscript | ast.UnaryOp | ast.Call):
        test = next(child for child in ast.iter_child_nodes(test) if isinstance(child, ast.expr))
    parts = test.elts if isinstance(test, ast.Tuple) else [test]
    words = [getattr(part, "attr", None) or getattr(part, "id", "") for part in parts]
    if isinstance(test, ast.Attribute):
        owner = getattr(test.value, "attr", None) or getattr(test.value, "id", "")
        words += [owner, f"{owner}.{test.attr}"]
    return words


def _find_opening(tree: ast.Module, found: Scan) -> None:
    found.top_imports = {node for node in tree.body if isinstance(node, Import)}
    has_docstring = ast.get_docstring(tree, clean=False) is not None
    for node in tree.body[has_docstring:]:
        if not isinstance(node, Import):
            decorators = getattr(node, "decorator_list", None)
            found.code_starts = (
                decorators[0].lineno if decorators else node.lineno,
                node.col_offset,
            )
            return
        found.opening.append(node)


def _find_python_2(
    chains: list[tuple[ast.Name, Any]],
    calls: Iterable[ast.Call],
    loops: list[ast.expr],
    found: Scan,
) -> None:
    missing = python2_names.BUILTINS.keys() - found.bound
    found.old_builtins = [name for name, _ in chains if name.id in missing]
    for call in calls:
        function = call.func
        if type(function) is ast.Attribute:
            if function.attr in python2_names.METHODS and function.attr not in found.bound:
                found.old_methods.append(call)
        elif type(function) is ast.Name and function.id in _CONSUMERS:
            loops += call.args
    found.consumed = set(found.old_methods).intersection(loops)


def _resolve(
    chains: list[tuple[ast.Name, Any]],
    calls: dict[ast.AST, ast.Call],
    assignments: dict[ast.AST, str],
    found: Scan,
) -> None:
    targets: dict[str, str] = {}
    imported_by: dict[str, list[Import]] = {}
    for node in found.imports:
        for _, name, target in bindings(node):
            if target.partition(".")[0] in _ROOTS and targets.setdefault(name, target) == target:
                imported_by.setdefault(name, []).append(node)
    stars = [node for node in found.imports if node.names[0].name == "*"]
    for name in _CONVENTIONAL.keys() - found.bound if stars else ():
        targets[name], imported_by[name] = _CONVENTIONAL[name], stars[-1:]
    origins = {
        name: Origin(tuple(nodes[:1] if nodes[0] in found.top_imports else nodes))
        for name, nodes in imported_by.items()
    }

    # Follows `slim = tf.contrib.slim`. The walk went from the end of the file to its start.
    for first, whole in reversed(chains):
        if first.id not in targets:
            continue
        attributes, part = [], whole
        while part is not first:
            attributes.append(part.attr)
            part = part.value
        reference = Reference(
            whole,
            targets[first.id],
            tuple(reversed(attributes)),
            origins[first.id],
            calls.get(whole),
        )
        found.references.append(reference)
        alias = assignments.get(whole)
        if alias and alias not in targets and _is_module(reference.name):
            targets[alias], origins[alias] = reference.name, reference.origin


def _is_module(name: str) -> bool:
    """Other names, such as `conv = slim.conv2d`, are often bound again to something else."""
    modules = ("contrib", "slim", "tf_slim", "layers", "framework", "rnn", "nets", "metrics")
    return name.rpartition(".")[2] in modules
