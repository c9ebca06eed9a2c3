"""One parsed file, and what can be known about its names without running it."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import TypeVar

import libcst as cst
from libcst.metadata import MetadataWrapper, PositionProvider

from tfpipe.convert import nodes
from tfpipe.convert.flow import Binding, Flow, Use
from tfpipe.convert.nodes import Scope, Statement

_Node = TypeVar("_Node", bound=cst.CSTNode)


class Left(Exception):
    """A rewrite cannot be shown safe, so the code is left as it is."""

    def __init__(self, node: cst.CSTNode, reason: str) -> None:
        super().__init__(reason)
        self.node = node
        self.reason = reason


class Script:
    def __init__(self, module: cst.Module) -> None:
        self.module = module
        self._nodes: list[cst.CSTNode] = []
        self._parents: dict[cst.CSTNode, cst.CSTNode] = {}
        self._spans: dict[cst.CSTNode, range] = {}
        self._index(module)
        self._flows: dict[Scope, Flow] = {}
        self._fresh: dict[tuple[Scope, str, object], str] = {}
        self._names: dict[Scope, set[str]] = {}
        self._qualified: dict[cst.CSTNode, str] = {}

    def _index(self, node: cst.CSTNode) -> None:
        start = len(self._nodes)
        self._nodes.append(node)
        for child in node.children:
            self._parents[child] = node
            self._index(child)
        self._spans[node] = range(start, len(self._nodes))

    # Places

    def parent(self, node: cst.CSTNode) -> cst.CSTNode:
        return self._parents[node]

    def ancestors(self, node: cst.CSTNode) -> Iterator[cst.CSTNode]:
        while node in self._parents:
            yield (node := self._parents[node])

    def position(self, node: cst.CSTNode) -> int:
        return self._spans[node].start

    def contains(self, outer: cst.CSTNode, node: cst.CSTNode) -> bool:
        return self.position(node) in self._spans[outer]

    def precedes(self, first: cst.CSTNode, second: cst.CSTNode) -> bool:
        return self._spans[first].stop <= self.position(second)

    def find(self, kind: type[_Node], within: cst.CSTNode | None = None) -> list[_Node]:
        span = self._spans[within or self.module]
        return [node for node in self._nodes[span.start : span.stop] if isinstance(node, kind)]

    @cached_property
    def _lines(self) -> Callable[[cst.CSTNode], int]:
        places = MetadataWrapper(self.module, unsafe_skip_copy=True).resolve(PositionProvider)
        return lambda node: places[node].start.line

    def line(self, node: cst.CSTNode) -> int:
        return self._lines(node)

    def code(self, node: cst.CSTNode) -> str:
        return self.module.code_for_node(node)

    def scope_of(self, node: cst.CSTNode) -> Scope:
        for child, parent in zip((node, *self.ancestors(node)), self.ancestors(node), strict=False):
            if isinstance(parent, cst.FunctionDef | cst.ClassDef):
                is_parameter = isinstance(node, cst.Param) and self.parent(node) is child
                if child is parent.body or is_parameter:
                    return parent
        return self.module

    def statements_around(self, node: cst.CSTNode, scope: Scope | None = None) -> list[Statement]:
        """The statements of `scope` that hold `node`, innermost first."""
        scope = scope or self.scope_of(node)
        found: list[Statement] = []
        for holder in (node, *self.ancestors(node)):
            if holder is scope:
                break
            if isinstance(holder, cst.FunctionDef | cst.ClassDef):
                found.clear()
            in_block = isinstance(self._parents.get(holder), cst.IndentedBlock | cst.Module)
            if in_block and isinstance(holder, Statement):
                found.append(holder)
        return found

    def statement_of(self, node: cst.CSTNode) -> Statement:
        return self.statements_around(node)[0]

    def always_evaluated_once(self, node: cst.CSTNode) -> bool:
        """Whether `node` runs exactly once with its line, which holds one plain statement."""
        statement = self.statement_of(node)
        conditional = cst.Lambda | cst.BaseComp | cst.IfExp | cst.BooleanOperation
        inner = (a for a in self.ancestors(node) if self.contains(statement, a))
        is_plain = nodes.only_statement(statement) is not None
        return is_plain and not any(isinstance(ancestor, conditional) for ancestor in inner)

    def target_of(self, value: cst.CSTNode) -> cst.BaseExpression | None:
        """What `value` is assigned to, if that is all its statement does."""
        parent = self.parent(value)
        if isinstance(parent, cst.Assign) and parent.value is value and len(parent.targets) == 1:
            return parent.targets[0].target
        return None

    # Names

    def flow(self, scope: Scope) -> Flow:
        if scope not in self._flows:
            self._flows[scope] = Flow(scope, self.flow)
        return self._flows[scope]

    def binding_at(self, target: cst.CSTNode) -> Binding:
        binding = self.flow(self.scope_of(target)).bindings.get(target)
        if binding is None:
            raise Left(target, "this code is never reached")
        return binding

    def uses_in(self, node: cst.CSTNode, scope: Scope) -> list[Use]:
        uses = self.flow(scope).uses
        return [uses[found] for found in self.find(cst.BaseExpression, node) if found in uses]

    def bindings_in(self, node: cst.CSTNode, scope: Scope) -> list[Binding]:
        bindings = self.flow(scope).bindings
        return [bindings[found] for found in self.find(cst.CSTNode, node) if found in bindings]

    def definitions(self, node: cst.CSTNode) -> list[Binding]:
        """The bindings that the name or attribute read at `node` may have."""
        scope = self.scope_of(node)
        found: list[Binding] = []
        while node not in self.flow(scope).uses and isinstance(self.parent(node), cst.Attribute):
            node = self.parent(node)
        while (use := self.flow(scope).uses.get(node)) is not None:
            if not isinstance(scope, cst.ClassDef) or scope is self.scope_of(node):
                found += use.bindings
            if scope is self.module:
                break
            scope = self.scope_of(scope)
        return found

    def value_of(self, node: cst.CSTNode) -> cst.BaseExpression | None:
        """The expression in the one plain assignment that gives `node` its value."""
        path = nodes.path_of(node)
        found = [binding for binding in self.definitions(node) if binding.path == path]
        if len(found) != 1 or not isinstance(
            target := self.parent(found[0].node), cst.AssignTarget
        ):
            return None
        assignment = self.parent(target)
        assert isinstance(assignment, cst.Assign)
        return assignment.value

    @cached_property
    def assigned_attributes(self) -> dict[str, list[cst.Attribute]]:
        """The assignment targets that end in each attribute name, on any object."""
        found: dict[str, list[cst.Attribute]] = {}
        for node in self.find(cst.Attribute):
            if node in self.flow(self.scope_of(node)).bindings:
                found.setdefault(node.attr.value, []).append(node)
        return found

    def qualified(self, node: cst.CSTNode) -> str:
        """The imported name that `node` stands for, such as "tf.train.batch", or ""."""
        if isinstance(node, cst.Call):
            node = node.func
        if node not in self._qualified:
            self._qualified[node] = ""  # stops a cycle of aliases
            path = nodes.path_of(node) or ()
            roots = {self._imported(b) for b in self.definitions(node) if len(b.path) == 1} - {""}
            names = {canonical(".".join([root, *path[1:]])) for root in roots}
            self._qualified[node] = min(names, key=lambda n: (n[:3] != "tf.", n), default="")
        return self._qualified[node]

    def _imported(self, binding: Binding) -> str:
        parent = self._parents[binding.node]
        if isinstance(binding.node, cst.ImportAlias):
            name = binding.node.evaluated_name
            if isinstance(parent, cst.ImportFrom):
                return f"{self.code(parent.module) if parent.module else '.'}.{name}"
            return name if binding.node.asname else name.partition(".")[0]
        if isinstance(parent, cst.AssignTarget):
            assignment = self.parent(parent)
            if isinstance(assignment, cst.Assign) and nodes.path_of(assignment.value):
                return self.qualified(assignment.value)
        return ""

    def tensorflow_alias(self, call: cst.Call) -> str:
        """How code beside this TensorFlow call spells the module."""
        function: cst.BaseExpression = call.func
        root = self.qualified(call).split(".")
        for _ in root[1:]:
            if not isinstance(function, cst.Attribute):
                break
            function = function.value
        else:
            return self.code(function)
        for binding in self.flow(self.module).bindings.values():
            if canonical(self._imported(binding)) == "tf" and len(binding.path) == 1:
                return binding.path[0]
        raise Left(call, "add `import tensorflow as tf`, which the new code needs")

    def fresh_name(self, scope: Scope, base: str, key: object = None) -> str:
        """A name that `scope` does not use. The same `key` gets the same name again."""
        if (scope, base, key) not in self._fresh:
            if scope not in self._names:
                self._names[scope] = {
                    name.value
                    for name in self.find(cst.Name, scope)
                    if getattr(self.parent(name), "attr", None) is not name
                    and getattr(self.parent(name), "keyword", None) is not name
                }
            taken = self._names[scope]
            candidates = (base if n == 1 else f"{base}_{n}" for n in range(1, len(taken) + 2))
            self._fresh[scope, base, key] = name = next(c for c in candidates if c not in taken)
            taken.add(name)
        return self._fresh[scope, base, key]

    def rebound_between(
        self, uses: Sequence[Use], later: cst.CSTNode, ignoring: Callable[[cst.CSTNode], bool]
    ) -> Binding | None:
        """A binding that would change what `uses` read, were they moved down to `later`."""
        bindings = self.flow(self.scope_of(later)).bindings.values()
        for use in uses:
            for binding in bindings:
                if (
                    nodes.overlap(binding.path, use.path)
                    and self.precedes(use.node, binding.node)
                    and self.precedes(binding.node, later)
                    and not ignoring(binding.node)
                ):
                    return binding
        return None


def canonical(name: str) -> str:
    """One spelling for each TensorFlow name, whichever way it was imported."""
    parts = f"{name}.".replace(".compat.v1.", ".").rstrip(".").split(".")
    return ".".join(["tf" if parts[0] == "tensorflow" else parts[0], *parts[1:]])
