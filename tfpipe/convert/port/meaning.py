"""Notes on Python 2 code that still runs on Python 3, and may mean something else there."""

import ast

from tfpipe.convert.port.scan import Scan, imported_names

_DIVISION = "in Python 2, / rounded down between integers; write // if both sides are integers"
_PICKLE = "open pickles in binary mode, and load those from Python 2 with encoding='latin1'"
_STRING_IO = "io.StringIO holds only text; use io.BytesIO for images and other bytes"
_MODULES = {"cPickle": _PICKLE, "StringIO": _STRING_IO, "cStringIO": _STRING_IO}
_GIVE_FLOATS = {"float", "float32", "float64", "to_float", "sqrt", "exp", "log", "time"}


def division_notes(found: Scan) -> set[tuple[int, str]]:
    if any("__future__.division" in imported_names(node) for node in found.opening):
        return set()
    floats: set[ast.AST] = set()
    notes = set()
    for node in reversed(found.divisions):  # inner ones first
        sides = (node.left, node.right) if isinstance(node, ast.BinOp) else (node.value,)
        if any(_is_float(side, floats) for side in sides):
            floats.add(node)
        else:
            notes.add((node.lineno, _DIVISION))
    return notes


def module_note(module: str) -> str | None:
    return _MODULES.get(module)


def _is_float(node: ast.expr, float_divisions: set[ast.AST]) -> bool:
    pending = [node]
    while pending:
        match part := pending.pop():
            case ast.Constant(value=float()):
                return True
            case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)) if (
                name in _GIVE_FLOATS
            ):
                return True
            case ast.BinOp(op=ast.Div()):
                if part in float_divisions:
                    return True
            case ast.BinOp():
                pending += [part.left, part.right]
            case ast.UnaryOp():
                pending.append(part.operand)
    return False
