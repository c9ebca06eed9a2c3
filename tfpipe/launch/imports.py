"""Acts on a library once the script imports it.

Importing it sooner would cost time, and would come before the script has set its environment.
"""

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Action = Callable[[Any], object]


def after_import(name: str, action: Action) -> None:
    """Calls `action` with the module. Actions on one module run in the order they were added."""
    if name in sys.modules:
        action(sys.modules[name])
        return
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)
    _FINDER.waiting.setdefault(name, []).append(action)


class _Finder:
    def __init__(self) -> None:
        self.waiting: dict[str, list[Action]] = {}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self.waiting:
            return None
        actions = self.waiting.pop(name)  # so that the usual finders answer
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.waiting[name] = actions
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_then_act(module: ModuleType) -> None:
            pending = self.waiting.pop(name, [])
            execute(module)
            for action in pending:
                action(sys.modules[name])

        vars(spec.loader)["exec_module"] = execute_then_act
        return spec


_FINDER = _Finder()
