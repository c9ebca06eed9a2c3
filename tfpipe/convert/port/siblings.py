"""Python 2's `import helper`, which in a package meant the module next door."""

import ast
import os
from pathlib import Path
from typing import Any

from tfpipe.convert.port.scan import Import, imported_names

_BY_HAND = "in a package, Python 2 looked for this module beside the file; write `from . import`"


def port(tree: Any, path: Path) -> set[tuple[int, str]]:
    """Changes the fissix tree of the file `path`. Returns notes on the imports that it left."""
    from fissix import fixer_util, pygram, pytree  # python2.py has loaded the grammar by now

    if "absolute_import" in tree.future_features or not os.path.isfile(path.parent / "__init__.py"):
        return set()
    kinds = (pygram.python_symbols.import_name, pygram.python_symbols.import_from)
    notes = set()
    for node in [node for node in tree.pre_order() if node.type in kinds]:
        written = str(node).removeprefix(node.prefix)
        statement = ast.parse(written).body[0]
        assert isinstance(statement, Import)
        modules = [name.partition(".")[0] for name in imported_names(statement)]
        beside = [_is_beside(module, path) for module in modules]
        if not any(beside):
            continue
        relative = _relative(statement, written) if all(beside) else None
        suites = (pygram.python_symbols.file_input, pygram.python_symbols.suite)
        is_alone = len(node.parent.children) == 2 and node.parent.parent.type in suites
        line = node.get_lineno()
        if relative is None or not (is_alone or path.name == "__init__.py"):
            notes.add((line, _BY_HAND))
            continue
        if path.name != "__init__.py":
            # A script is often run beside an __init__.py, and there only the old form works.
            rows = ["if __package__:", f"    {relative}", "else:", f"    {written}"]
            relative = ("\n" + fixer_util.find_indentation(node)).join(rows)
        node.replace(pytree.Leaf(node.children[0].type, relative, (node.prefix, (line, 0))))
    return notes


def _is_beside(module: str, path: Path) -> bool:
    files = (path.parent / f"{module}.py", path.parent / module / "__init__.py")
    return module not in ("", path.stem) and any(map(os.path.isfile, files))


def _relative(statement: Import, written: str) -> str | None:
    if isinstance(statement, ast.ImportFrom):
        return "from ." + written.removeprefix("from").lstrip(" \t")
    return None if any("." in alias.name for alias in statement.names) else f"from . {written}"
