"""Gives a placeholder a batch tensor as its default value."""

import re
from dataclasses import dataclass

import libcst as cst

from tfpipe.convert import calls, hazards, nodes
from tfpipe.convert.edits import Edits
from tfpipe.convert.nodes import Statement
from tfpipe.convert.script import Left, Script

_TOUCHES_THE_WORLD = re.compile(
    r"tf\.(gfile|io\.gfile|python_io|app|flags|.*Writer|reset_default_graph|.*set_(random_)?seed)\b.*"
    r"|numpy\.(random|load|save).*"
)
_PLAIN_FUNCTIONS = {"int", "float", "str", "len", "range", "list", "tuple", "dict", "zip"}
_PLAIN_FUNCTIONS |= {"enumerate", "min", "max", "sum", "print", "isinstance"}
_PLAIN_METHODS = {"get_shape", "set_shape", "as_list", "format", "append", "reuse_variables"}
_PLAIN_METHODS |= {"minimize", "compute_gradients", "apply_gradients", "apply", "assign"}


@dataclass(frozen=True)
class BatchTensor:
    name: cst.BaseExpression
    index: int | None = None  # when `name` holds a list of tensors

    def code(self, script: Script) -> str:
        return script.code(self.name) + ("" if self.index is None else f"[{self.index}]")


def _is_next_batch(script: Script, call: cst.Call) -> bool:
    return script.qualified(call) == "tfpipe.next_batch"


def is_batch(script: Script, value: cst.BaseExpression) -> bool:
    """Whether `value` comes from `next_batch` through plain ops, which no gradient can enter."""
    if nodes.path_of(value) is None:
        return False
    found = list(calls.behind(script, value, stop=lambda call: _is_next_batch(script, call)))

    def is_plain(call: cst.Call) -> bool:
        name = script.qualified(call)
        if hazards.MAKES_VARIABLES.fullmatch(name) or "placeholder" in name:
            return False
        return name.startswith("tf.") or calls.callee(script, call) is not None

    others = [call for call in found if not _is_next_batch(script, call)]
    return len(others) < len(found) and all(map(is_plain, others))


def give_default(
    edits: Edits,
    key: cst.BaseExpression,
    tensor: BatchTensor,
    defaults: dict[cst.Call, BatchTensor],
) -> cst.Call:
    """Rewrites the placeholder that `key` names, notes it in `defaults`, and returns its call."""
    script = edits.script
    shown = script.code(key)
    call = script.value_of(key)
    if not isinstance(call, cst.Call) or script.qualified(call) != "tf.placeholder":
        raise Left(key, f"`{shown}` is not plainly one tf.placeholder")
    given = nodes.bind_arguments(call, ["dtype", "shape", "name"])
    if not given or "dtype" not in given or not script.always_evaluated_once(call):
        raise Left(key, f"`{shown}` is not plainly one tf.placeholder")

    made = script.definitions(tensor.name)
    if call in defaults:
        earlier = defaults[call]
        if (script.definitions(earlier.name), earlier.index) != (made, tensor.index):
            raise Left(key, f"`{shown}` already reads from another pipeline")
        return call
    sources = [
        binding
        for binding in made
        if binding.replaces and binding.path == nodes.path_of(tensor.name)
    ]
    if len(sources) != 1 or script.scope_of(sources[0].node) is not script.scope_of(call):
        raise Left(key, f"`{shown}` and the batch are not made in the same function")
    for use in sources[0].uses:
        if use.node not in script.flow(script.scope_of(use.node)).uses or not _only_looks(
            script, use.node
        ):
            raise Left(
                use.node, f"`{script.code(tensor.name)}` is also used elsewhere in the graph"
            )
    _make_available(edits, sources[0].node, call)

    tf = script.tensorflow_alias(call)
    # Feeding cast the array to this type. The default name keeps 'Placeholder:0' valid.
    default = f"{tf}.cast({tensor.code(script)}, {edits.code(given['dtype'].value)})"
    shape = edits.code(given["shape"].value) if "shape" in given else "None"
    name = edits.code(given["name"].value) if "name" in given else '"Placeholder"'
    wrap = script.module.default_newline + script.module.default_indent
    edits.replace(call, f"{tf}.placeholder_with_default({wrap}{default}, {shape}, name={name})")
    defaults[call] = tensor
    return call


def _only_looks(script: Script, node: cst.BaseExpression) -> bool:
    """Whether this use of a tensor adds nothing to the graph."""
    if {"shape", "dtype", "get_shape", "set_shape", "eval"} & set((nodes.path_of(node) or ())[1:]):
        return True
    call = next((a for a in script.ancestors(node) if isinstance(a, cst.Call)), None)
    return call is not None and (
        nodes.method_name(call) == "run" or script.code(call.func) == "print"
    )


def _make_available(edits: Edits, batch: cst.CSTNode, placeholder: cst.Call) -> None:
    """Sees to it that the batch is made before the placeholder, moving its code up if need be."""
    script = edits.script
    too_late = Left(placeholder, "the placeholder is made before the batch; build the input first")
    if isinstance(batch, cst.Param):
        return
    wanted = _outermost_without(script, batch, placeholder)
    place = _outermost_without(script, placeholder, batch)
    block = script.parent(wanted)
    if script.parent(place) is not block:
        raise too_late
    if script.precedes(wanted, place):
        return
    assert isinstance(block, cst.Module | cst.IndentedBlock)
    span = block.body[block.body.index(place) : block.body.index(wanted) + 1]
    scope = script.scope_of(batch)
    lifted = {wanted}
    for statement in reversed(span):
        if statement in lifted:
            for use in script.uses_in(statement, scope):
                lifted |= {
                    s for b in use.bindings for s in script.statements_around(b.node) if s in span
                }
    passed = [statement for statement in span if statement not in lifted]
    if place in lifted or not all(_only_builds_the_graph(script, s) for s in passed):
        raise too_late
    assigned = {b.path[0] for s in lifted for b in script.bindings_in(s, scope)}
    for statement in passed:
        mentions = script.uses_in(statement, scope) + script.bindings_in(statement, scope)
        if any(mention.path[0] in assigned for mention in mentions):
            raise too_late
    for statement in span:
        if statement in lifted and statement not in edits.moved:
            assert isinstance(statement, Statement)
            edits.moved.add(statement)
            edits.insert_above(place, statement)
        elif statement in lifted and not any(
            statement in new and script.position(at) <= script.position(place)
            for at, new in edits.above.items()
        ):
            raise too_late


def _outermost_without(script: Script, node: cst.CSTNode, other: cst.CSTNode) -> Statement:
    return [s for s in script.statements_around(node) if not script.contains(s, other)][-1]


def _only_builds_the_graph(script: Script, statement: cst.CSTNode) -> bool:
    """Whether nothing that `statement` does could matter to code that finds and reads files."""
    if isinstance(statement, cst.FunctionDef):
        return True
    for call in calls.among(calls.reached(script, [statement])):
        name = script.qualified(call)
        if name:
            is_plain = name.startswith(
                ("tf.", "numpy.", "math.")
            ) and not _TOUCHES_THE_WORLD.fullmatch(name)
        else:
            is_plain = (
                script.code(call.func) in _PLAIN_FUNCTIONS
                or nodes.method_name(call) in _PLAIN_METHODS
            )
        if not is_plain and not calls.callee(script, call):
            return False
    return True
