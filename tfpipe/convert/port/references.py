"""Renames uses such as `tf.contrib.slim`, and works out the lines that the new names need."""

import ast
from dataclasses import dataclass, field

from tfpipe.convert.port import names, slim
from tfpipe.convert.port.scan import Import, Reference, Scan, bindings, imported_names
from tfpipe.convert.port.text import Editor


@dataclass
class _Needs:
    """What has to follow one import."""

    modules: set[str] = field(default_factory=set)
    private_names: set[str] = field(default_factory=set)
    compat: bool = False


def port(found: Scan, editor: Editor, *, switch: bool) -> dict[Import, list[str]]:
    """Returns the lines to add after each import, where they are in scope and ahead of each use."""
    restored = {use.name for use in found.references if isinstance(use.node.ctx, ast.Store)}
    loaded = {name for node in found.imports for name in imported_names(node)}
    tf = _Compat(found, switch)
    needs: dict[tuple[Import, ...], _Needs] = {}

    for use in found.references:
        name = use.name
        home = None if name in restored else names.new_home(name)
        if home and not _follows_from_root(use, home):
            need = needs.setdefault(use.origins, _Needs())
            if names.is_under(home, names.COMPAT):
                need.compat = True
                editor.rename(use.node, tf.name(use.origins) + home.removeprefix(names.COMPAT))
            else:
                need.modules.add("tf_slim")
                editor.rename(use.node, home)
        if (today := home or name).startswith("tf_slim."):
            need = needs.setdefault(use.origins, _Needs())
            need.private_names |= slim.missing_names(today) - restored
            network = slim.network_module(today)
            if network and not slim.network_module(names.new_home(use.root) or use.root):
                need.modules |= {network} - loaded
    for node in found.imports:
        for name in imported_names(node):
            # What a star brings is not followed, and another file may take a name from this one.
            if (today := names.new_home(name) or name).startswith("tf_slim."):
                need = needs.setdefault((node,), _Needs())
                need.private_names |= slim.missing_names(today) - restored

    added: dict[Import, list[str]] = {}
    for origins in sorted(needs, key=lambda origins: origins[0].lineno):
        need = needs[origins]
        need.private_names -= restored
        if origins[0] in found.top_imports:
            restored |= need.private_names
        lines = [f"import {module}" for module in sorted(need.modules)]
        if need.compat or need.private_names:
            lines += tf.imports(origins)
        if need.private_names:
            lines += slim.repair(need.private_names, tf.name(origins))
        for node in origins:
            added.setdefault(node, []).extend(lines)
    return added


def _follows_from_root(use: Reference, home: str) -> bool:
    """Whether porting the import, or the assignment, of its first name is enough."""
    root = names.new_home(use.root)
    return root is not None and ".".join((root, *use.attributes)) == home


class _Compat:
    """What `tensorflow.compat.v1` is called after an import: the script's name for it, or ours."""

    def __init__(self, found: Scan, switch: bool) -> None:
        self._first: tuple[Import, str] | None = None
        self._bound_by: dict[Import, str] = {}
        for node in found.imports:
            for alias, bound, target in bindings(node):
                if target == names.COMPAT or (switch and alias.name == target == "tensorflow"):
                    self._bound_by[node] = bound
                    if node in found.top_imports:
                        self._first = self._first or (node, bound)
        self._ours = "tf1"
        while self._ours in found.bound:
            self._ours += "_"

    def name(self, origins: tuple[Import, ...]) -> str:
        if self._first and self._first[0].lineno < origins[0].lineno:
            return self._first[1]
        bound = self._bound_by.get(origins[0], self._ours)
        return bound if bound == self._bound_by.get(origins[-1]) else self._ours

    def imports(self, origins: tuple[Import, ...]) -> list[str]:
        is_ours = self.name(origins) == self._ours
        return [f"import {names.COMPAT} as {self._ours}"] if is_ours else []
