"""Python 2 that compiles as Python 3, and fails when the line is reached."""

import ast
from collections.abc import Iterator

from tfpipe.convert.port import python2_names
from tfpipe.convert.port.scan import Import, Reference, Scan
from tfpipe.convert.port.text import Editor


def is_python_2(found: Scan) -> bool:
    return any(any(find(found)) for find in (_builtins, _methods, _imports, _uses_of_sys))


def port(found: Scan, editor: Editor) -> list[str]:
    """Returns the imports that the new names need."""
    needed = set()
    for name in _builtins(found):
        new = python2_names.BUILTINS[name.id]
        if new in found.bound:  # `input` and `range` are popular names for variables
            new = f"builtins.{new}"
        module, _, bare = new.rpartition(".")
        if module and bare == name.id:
            needed.add(f"from {module} import {bare}")
            continue
        if module:
            needed.add(f"import {module}")
        editor.rename(name, new)
    for call in _methods(found):
        _port_method(call, call in found.consumed or "iter" in found.bound, editor)
    for node in _imports(found):
        _port_import(node, editor)
    for reference in _uses_of_sys(found):
        if reference.call:
            editor.replace(reference.call, "pass")
        elif isinstance(reference.node, ast.Attribute):
            _rename_attribute(reference.node, "maxsize", editor)
    return sorted(needed)


def _builtins(found: Scan) -> Iterator[ast.Name]:
    unsure = python2_names.COMMON_WORDS if found.has_star_import else ()
    for name in found.old_builtins:
        is_probe = name in found.statements
        is_guarded = name.lineno in found.guarded and name.id != "xrange"
        if not (is_probe or is_guarded or name.id in unsure):
            yield name


def _methods(found: Scan) -> Iterator[ast.Call]:
    for call in found.old_methods:
        assert isinstance(call.func, ast.Attribute)
        # The count tells `table.iteritems()` from `six.iteritems(table)`.
        arguments = 1 if call.func.attr == "has_key" else 0
        if len(call.args) + len(call.keywords) == arguments and call.lineno not in found.guarded:
            yield call


def _imports(found: Scan) -> Iterator[Import]:
    for node in found.imports:
        if isinstance(node, ast.Import):
            modules = [alias.name for alias in node.names]
        else:
            modules = [] if node.level else [node.module or ""]
        is_renamed = any(module in python2_names.MODULES for module in modules)
        if is_renamed and node.lineno not in found.guarded:
            yield node


def _uses_of_sys(found: Scan) -> Iterator[Reference]:
    for reference in found.references:
        if reference.root == "sys" and reference.node.lineno not in found.guarded:
            is_limit = reference.attributes == ("maxint",) and not reference.call
            if is_limit or reference.call in found.statements:  # sys.setdefaultencoding(...)
                yield reference


def _port_method(call: ast.Call, view_will_do: bool, editor: Editor) -> None:
    assert isinstance(call.func, ast.Attribute)
    old = call.func.attr
    renamed = _rename_attribute(call.func, python2_names.METHODS[old], editor)
    if renamed and old.startswith("iter") and not view_will_do:
        start, end = editor.start(call), editor.end(call)
        editor.splice(start, start, "iter(")
        editor.splice(end, end, ")")


def _rename_attribute(node: ast.Attribute, new: str, editor: Editor) -> bool:
    is_in_place = editor.text(node).endswith(node.attr)  # see Editor.rename
    if is_in_place:
        editor.splice(editor.end(node) - len(node.attr), editor.end(node), new)
    return is_in_place


def _port_import(node: Import, editor: Editor) -> None:
    if isinstance(node, ast.ImportFrom):
        editor.replace_module(node, python2_names.MODULES[node.module or ""])
        return
    for alias in node.names:
        if new := python2_names.MODULES.get(alias.name):
            bound = alias.asname or alias.name
            editor.replace(alias, new if new == bound else f"{new} as {bound}")
