"""Removes a reader and its `read` call, and works out what takes their place."""

from dataclasses import dataclass, replace

import libcst as cst

from tfpipe.convert import calls, nodes, queue_api
from tfpipe.convert.edits import Edits
from tfpipe.convert.region import Start
from tfpipe.convert.route import Route, reads_of_attribute
from tfpipe.convert.script import Left, Script

_PURE_FUNCTIONS = {"int", "len", "sum", "numpy.prod", "tf.python_io.TFRecordOptions"}
_PURE_FUNCTIONS |= {"tf.io.TFRecordOptions"}
_MADE_ELSEWHERE = "the reader is made elsewhere; make it in the function that reads"


class MustStayInHelper(Left):
    """The reader cannot move out to the caller. The helper can still take the dataset."""


@dataclass(frozen=True)
class Read:
    constructor: cst.Call
    # Each setting, with the expressions that stand for its names once it has moved.
    settings: dict[str, cst.BaseExpression]
    substitutes: dict[cst.CSTNode, cst.BaseExpression]
    keyed: bool  # whether the script uses the key, which names the file and the position

    def code(self, script: Script) -> dict[str, str]:
        return {name: self._expand(script, value) for name, value in self.settings.items()}

    def _expand(self, script: Script, value: cst.BaseExpression) -> str:
        if value in self.substitutes:
            return self._expand(script, self.substitutes[value])
        edits = Edits(script)
        for node in script.find(cst.BaseExpression, value):
            if node in self.substitutes:
                code = self._expand(script, node)
                final = node
                while final in self.substitutes:
                    final = self.substitutes[final]
                edits.replace(node, code if nodes.is_atom(final) else f"({code})")
        return edits.code(value)


def take_over(route: Route, call: cst.Call) -> tuple[Read, Start]:
    """`call` is `reader.read(queue)`."""
    script = route.script
    constructor = _remove_reader(route, call)
    settings = queue_api.arguments(script, constructor)
    settings.pop("name", None)
    scope = script.scope_of(call)
    uses = [use for value in settings.values() for use in script.uses_in(value, scope)]
    if changed := script.rebound_between(uses, call, ignoring=lambda node: False):
        raise Left(changed.node, "a setting of the reader changes before it reads")
    start, keyed = _start(route, call)
    return Read(constructor, settings, {}, keyed), start


def _remove_reader(route: Route, call: cst.Call) -> cst.Call:
    script = route.script
    assert isinstance(call.func, cst.Attribute)
    reader = call.func.value
    constructor = reader if isinstance(reader, cst.Call) else script.value_of(reader)
    if constructor is None and calls.set_by_other_methods(script, reader):
        raise Left(call, _MADE_ELSEWHERE)
    if (
        not isinstance(constructor, cst.Call)
        or script.qualified(constructor) not in queue_api.READERS
    ):
        kinds = "TFRecord, TextLine, WholeFile or FixedLengthRecord reader"
        raise Left(call, f"`{script.code(reader)}` is not plainly one {kinds}")
    if constructor is reader:
        return constructor
    target = script.target_of(constructor)
    if target is None or script.scope_of(constructor) is not script.scope_of(call):
        raise Left(call, _MADE_ELSEWHERE)
    route.require_plain(constructor)
    route.only_use(script.binding_at(target))
    route.edits.removed.add(script.statement_of(constructor))
    return constructor


def _start(route: Route, call: cst.Call) -> tuple[Start, bool]:
    script = route.script
    scope, parent = script.scope_of(call), script.parent(call)
    if script.code(parent).removeprefix(script.code(call)) in ("[1]", "[-1]", ".value"):
        return Start.of_value(route, parent, is_list=False), False
    if len(targets := nodes.items(script.target_of(call)) or []) == 2:
        keyed = not _is_unused(script, targets[0])
        if start := Start.of_targets(route, call, targets if keyed else targets[1:]):
            return start, keyed
    elif not isinstance(parent, cst.Return | cst.Subscript):
        raise Left(call, "write this as `key, value = reader.read(queue)`")
    names = [script.fresh_name(scope, "key"), script.fresh_name(scope, "record")]
    route.edits.replace(call, f"({', '.join(names)})")
    return Start(scope, names, [], call), True


def _is_unused(script: Script, target: cst.BaseExpression) -> bool:
    if isinstance(target, cst.Attribute):
        return not reads_of_attribute(script, target.attr.value)
    shared = script.flow(script.scope_of(target)).shared_names
    is_local = isinstance(target, cst.Name) and target.value not in shared
    return is_local and not script.binding_at(target).uses


def seen_from_caller(script: Script, read: Read, call: cst.Call, function: cst.FunctionDef) -> Read:
    """`read` with the helper's own names in its settings replaced by what they stand for."""
    given = calls.arguments(script, call, function)
    substitutes = dict(read.substitutes)
    caller_names = {
        name
        for scope in script.ancestors(call)
        if isinstance(scope, cst.FunctionDef) and not script.contains(scope, function)
        for name in script.flow(scope).local_names
    }
    pending = [
        value
        for value in (*read.settings.values(), *substitutes.values())
        if script.contains(function, value)
    ]
    while pending:
        value = pending.pop()
        for inner in script.find(cst.Call, value):
            if (script.qualified(inner) or script.code(inner.func)) not in _PURE_FUNCTIONS:
                raise MustStayInHelper(inner, "")
        for use in script.uses_in(value, function):
            if not use.bindings:
                if use.path[0] in caller_names:
                    raise MustStayInHelper(use.node, "")
                continue
            root = use.node
            while isinstance(root, cst.Attribute):
                root = root.value
            (first, *others) = use.bindings
            if isinstance(first.node, cst.Param) and not others:
                substitutes[root] = _passed(first.node, given, call)
            elif (made := script.value_of(use.node)) and _is_assigned_once(script, use.node, made):
                if use.node not in substitutes:
                    substitutes[use.node] = made
                    pending.append(made)
            else:
                raise MustStayInHelper(use.node, "")
    return replace(read, substitutes=substitutes)


def _passed(
    parameter: cst.Param, given: dict[cst.Param, cst.Arg], call: cst.Call
) -> cst.BaseExpression:
    """The caller's expression for `parameter`, if it is safe to evaluate a second time."""
    value: cst.BaseExpression | None
    if parameter in given:
        value = given[parameter].value
    elif parameter.default is None and isinstance(call.func, cst.Attribute):
        value = call.func.value  # self
    else:
        is_literal = isinstance(parameter.default, cst.Integer | cst.SimpleString)
        known = is_literal or nodes.truth(parameter.default, default=False) is not None
        value = parameter.default if known else None
    if value is None or any(isinstance(node, cst.Call) for node in nodes.walk(value)):
        raise MustStayInHelper(call, "")
    return value


def _is_assigned_once(script: Script, name: cst.BaseExpression, made: cst.BaseExpression) -> bool:
    """Whether `made` is the value on every path: not under an `if`, and not in a loop."""
    same_scope = script.scope_of(made) is script.scope_of(name)
    return same_scope and all(isinstance(s, cst.With) for s in script.statements_around(made)[1:])
