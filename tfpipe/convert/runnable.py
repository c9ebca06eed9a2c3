"""Makes a TensorFlow 1 script run on today's TensorFlow, and changes nothing else."""

import ast
import functools
from collections.abc import Sequence
from importlib import resources

import libcst as cst

from tfpipe.convert import nodes
from tfpipe.convert.script import Script

_COMPAT = "tensorflow.compat.v1"
_NOT_IN_COMPAT = ("compat", "python", "core", "contrib", "examples", "models", "keras", "tools")


@functools.cache
def tensorflow_1_names() -> frozenset[str]:
    """The names that `tensorflow.compat.v1` has and `tensorflow` lacks."""
    lines = resources.files(__package__).joinpath("tf1_names.txt").read_text("utf-8").splitlines()
    return frozenset(name for line in lines if not line.startswith("#") for name in line.split())


def is_tensorflow_1(tree: ast.Module) -> bool:
    """Whether the script asks plain `tensorflow` for a name that it no longer has."""
    aliases: dict[str, str] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                bound = alias.name if alias.asname else alias.name.partition(".")[0]
                aliases[alias.asname or bound] = bound
        elif isinstance(node, ast.ImportFrom):
            aliases.update({a.asname or a.name: f"{node.module}.{a.name}" for a in node.names})
    used = set(aliases.values())
    for node in ast.walk(tree):
        path = []
        while isinstance(node, ast.Attribute):
            path.append(node.attr)
            node = node.value
        if path and isinstance(node, ast.Name) and node.id in aliases:
            used.add(".".join([aliases[node.id], *reversed(path)]))
    prefix = "tensorflow."
    return any(n.removeprefix(prefix) in tensorflow_1_names() for n in used if n.startswith(prefix))


def make_runnable(module: cst.Module, switch_import: bool = True) -> cst.Module:
    """Switches to `tensorflow.compat.v1` in graph mode, and from `xrange` to `range`."""
    if switch_import:
        module = module.visit(_SwitchImports())
    return module.visit(_Rename(_builtin_xranges(module)))


def add_tfpipe_import(module: cst.Module) -> cst.Module:
    """Adds `import tfpipe` beside the first import of TensorFlow, unless it is there by then."""
    body = list(module.body)
    place = next(i for i, statement in enumerate(body) if "tensorflow" in _packages(statement))
    if isinstance(body[place], cst.SimpleStatementLine):
        place += 1
        while place < len(body) and _disables_v2(body[place]):
            place += 1
    for index, statement in enumerate(body):
        if module.code_for_node(nodes.only_statement(statement) or statement) == "import tfpipe":
            return module
        if index >= place and not _packages(statement):
            break
    added = cst.parse_statement("import tfpipe")
    return module.with_changes(body=[*body[:place], added, *body[place:]])


def _disables_v2(statement: cst.CSTNode) -> bool:
    only = nodes.only_statement(statement)
    call = only.value if isinstance(only, cst.Expr) else None
    return isinstance(call, cst.Call) and nodes.method_name(call) == "disable_v2_behavior"


def _packages(statement: cst.CSTNode) -> set[str]:
    """The top-level packages that are imported anywhere in `statement`."""
    modules: list[cst.CSTNode] = []
    for node in nodes.walk(statement):
        if isinstance(node, cst.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, cst.ImportFrom) and node.module:
            modules.append(node.module)
    return {path[0] for path in map(nodes.path_of, modules) if path}


def _in_compat(name: str, imported: Sequence[str] = ()) -> cst.Attribute | None:
    """The module under `compat.v1` that stands for the module `name`."""
    first, *rest = name.split(".")
    if first != "tensorflow" or any(part in _NOT_IN_COMPAT for part in rest[:1] or imported):
        return None
    moved = cst.parse_expression(".".join([_COMPAT, *rest]))
    assert isinstance(moved, cst.Attribute)
    return moved


class _SwitchImports(cst.CSTTransformer):
    def __init__(self) -> None:
        self._switched: dict[cst.CSTNode, str] = {}  # import alias -> the name of the module

    def leave_Import(self, original_node: cst.Import, updated_node: cst.Import) -> cst.Import:
        aliases = []
        for alias in updated_node.names:
            name = alias.evaluated_name
            if (moved := _in_compat(name)) and (alias.asname or name == "tensorflow"):
                bound = alias.evaluated_alias or name
                alias = alias.with_changes(
                    name=moved, asname=alias.asname or cst.AsName(cst.Name(bound))
                )
                if name == "tensorflow":
                    self._switched[original_node] = bound
            aliases.append(alias)
        return updated_node.with_changes(names=aliases)

    def leave_ImportFrom(
        self, original_node: cst.ImportFrom, updated_node: cst.ImportFrom
    ) -> cst.ImportFrom:
        names = updated_node.names
        imported = [] if isinstance(names, cst.ImportStar) else [a.evaluated_name for a in names]
        module = ".".join(nodes.path_of(updated_node.module or updated_node) or ())
        moved = None if updated_node.relative else _in_compat(module, imported)
        return updated_node.with_changes(module=moved) if moved else updated_node

    def _disable_calls(self, line: Sequence[cst.CSTNode]) -> list[cst.Expr]:
        names = [self._switched[part] for part in line if part in self._switched]
        return [cst.Expr(cst.parse_expression(f"{name}.disable_v2_behavior()")) for name in names]

    def leave_SimpleStatementSuite(
        self, original_node: cst.SimpleStatementSuite, updated_node: cst.SimpleStatementSuite
    ) -> cst.SimpleStatementSuite:
        return updated_node.with_changes(
            body=[*updated_node.body, *self._disable_calls(original_node.body)]
        )

    def leave_SimpleStatementLine(
        self, original_node: cst.SimpleStatementLine, updated_node: cst.SimpleStatementLine
    ) -> cst.BaseStatement | cst.FlattenSentinel[cst.BaseStatement]:
        added = [
            cst.SimpleStatementLine([call]) for call in self._disable_calls(original_node.body)
        ]
        return cst.FlattenSentinel([updated_node, *added]) if added else updated_node


def _builtin_xranges(module: cst.Module) -> set[cst.Name]:
    """The calls of `xrange`, unless the script defines or imports one."""
    if "xrange" not in module.code:
        return set()
    script = Script(module)
    names = [name for name in script.find(cst.Name) if name.value == "xrange"]
    reads = {name for name in names if name in script.flow(script.scope_of(name)).uses}
    return {
        name
        for name in reads
        if not script.definitions(name) and not isinstance(script.parent(name), cst.Expr)
    }


class _Rename(cst.CSTTransformer):
    def __init__(self, xranges: set[cst.Name]) -> None:
        self._xranges = xranges

    def leave_Name(self, original_node: cst.Name, updated_node: cst.Name) -> cst.Name:
        renamed = original_node in self._xranges
        return updated_node.with_changes(value="range") if renamed else updated_node
