"""Points each import of TensorFlow 1 at the place where its names are today."""

import ast

from tfpipe.convert.port import names
from tfpipe.convert.port.scan import Import, bindings
from tfpipe.convert.port.text import Editor

_NOT_IN_COMPAT = ("compat", "python", "core", "contrib", "examples", "models", "keras", "tools")
_CONTRIB = "tensorflow.contrib"


def port(node: Import, editor: Editor, *, switch: bool, needs_contrib: bool) -> list[str]:
    """Returns the names that `node` now binds to `tensorflow.compat.v1` in place of `tensorflow`.

    An import of `contrib` itself is dropped unless `needs_contrib`.
    """
    if isinstance(node, ast.ImportFrom):
        _port_from(node, editor, switch, needs_contrib)
        return []
    switched = []
    for alias, bound, target in bindings(node):
        home = names.new_home(alias.name)
        is_spare = alias.name == _CONTRIB and not needs_contrib
        if target == "tensorflow" and (home or is_spare or (switch and alias.name == target)):
            editor.replace(alias, f"{names.COMPAT} as {bound}")
            switched.append(bound)
        elif is_spare and len(node.names) == 1:
            editor.replace(node, "pass")
        elif home and len(node.names) == 1:
            editor.replace(node, _statement(home, bound))
        elif home := home or (_in_compat(target) if switch and alias.asname else None):
            editor.replace(alias, home if home == bound else f"{home} as {bound}")
    return switched


def _port_from(node: ast.ImportFrom, editor: Editor, switch: bool, needs_contrib: bool) -> None:
    if node.level or not names.is_under(node.module or "", "tensorflow"):
        return
    before = [(target, bound) for _, bound, target in bindings(node)]
    after = [
        (names.new_home(target) or (_in_compat(target) if switch else None) or target, bound)
        for target, bound in before
        if target != _CONTRIB or needs_contrib
    ]
    if after == before:
        return
    module = after[0][0].rpartition(".")[0] if after else ""
    if [home for home, _ in after] == [f"{module}.{alias.name}" for alias in node.names]:
        editor.replace_module(node, module)
    else:
        editor.replace(node, "; ".join(_statement(*binding) for binding in after) or "pass")


def _in_compat(name: str) -> str | None:
    first, *rest = name.split(".")
    if first != "tensorflow" or not rest or rest[0] in _NOT_IN_COMPAT:
        return None
    return ".".join([names.COMPAT, *rest])


def _statement(target: str, bound: str) -> str:
    module, _, name = target.rpartition(".")
    statement = f"from {module} import {name}" if module else f"import {name}"
    return statement if name == bound else f"{statement} as {bound}"
