"""Turns `batch` and `shuffle_batch` into the last stages of a dataset."""

import libcst as cst

from tfpipe.convert import calls, hazards, nodes, queue_api
from tfpipe.convert.route import Route
from tfpipe.convert.script import Left, Script


def replace(route: Route, call: cst.Call) -> None:
    script, edits = route.script, route.edits
    given = queue_api.arguments(script, call)
    statement = script.statement_of(call)
    hazards.check_fixed(script, given["batch_size"])

    many = nodes.truth(given.get("enqueue_many"), default=False)
    if many is not False:
        route.add_stage(
            statement, "unbatch()", None if many else edits.alone(given["enqueue_many"])
        )
    if "shapes" in given:
        _set_shapes(route, statement, given["shapes"])
    if "min_after_dequeue" in given:
        # The queue mixed at least min_after_dequeue examples, and at most its capacity.
        seed = f", seed={edits.code(given['seed'])}" if "seed" in given else ""
        route.add_stage(statement, f"shuffle({edits.code(given['capacity'])}{seed})")
    _batch(route, statement, given)

    name = f", name={edits.code(given['name'])}" if "name" in given else ""
    edits.replace(call, f"tfpipe.next_batch(tfpipe.optimize({route.dataset}){name})")


def _set_shapes(route: Route, statement: cst.CSTNode, shapes: cst.BaseExpression) -> None:
    script, tf = route.script, route.tf
    each = route.edits.code(shapes)
    if any(_is_one_shape(script, made) for made in calls.origins(script, shapes)):
        each = f"[{each}]"
    example = script.fresh_name(script.scope_of(statement), "example")
    shaped = f"[*map({tf}.ensure_shape, {tf}.nest.flatten({example}), {each})]"
    indent = script.module.default_newline + script.module.default_indent
    stage = f"map(lambda *{example}: {tf}.nest.pack_sequence_as({indent}{example}, {shaped}))"
    maybe_none = nodes.items(script.value_of(shapes) or shapes) is None
    route.add_stage(
        statement, stage, f"{route.edits.operand(shapes)} is not None" if maybe_none else None
    )


def _is_one_shape(script: Script, made: cst.CSTNode) -> bool:
    """With one tensor, a queue also took its shape with no list around it."""
    sizes = nodes.items(made)
    if sizes is None:
        return script.qualified(made) == "tf.TensorShape"
    origins = [origin for size in sizes for origin in calls.origins(script, size)]
    return not sizes or any(isinstance(o, cst.Integer) or script.code(o) == "None" for o in origins)


def _batch(route: Route, statement: cst.CSTNode, given: queue_api.Arguments) -> None:
    edits = route.edits
    settings = edits.code(given["batch_size"])
    made = calls.origins(route.script, given["batch_size"])
    if any(isinstance(m, cst.Call) and route.script.qualified(m).startswith("tf.") for m in made):
        settings = f"{route.tf}.cast({settings}, {route.tf}.int64)"  # a queue takes an int32
    smaller = nodes.truth(given.get("allow_smaller_final_batch"), default=False)
    if smaller is None:
        settings += f", drop_remainder=not {edits.operand(given['allow_smaller_final_batch'])}"
    elif not smaller:
        settings += ", drop_remainder=True"

    pads = nodes.truth(given.get("dynamic_pad"), default=False)
    if pads is not False and hazards.may_be_sparse(route.script, route.map_code):
        reason = "tf.data cannot pad a batch that holds a sparse tensor; make it dense first"
        raise Left(given["dynamic_pad"], reason)
    if pads is None:
        padded, plain = (
            f"{route.dataset} = {route.dataset}.{method}({settings})"
            for method in ("padded_batch", "batch")
        )
        condition = edits.alone(given["dynamic_pad"])
        edits.insert(statement, route.block(f"if {condition}:", padded, "else:", plain))
    else:
        route.add_stage(statement, f"{'padded_batch' if pads else 'batch'}({settings})")
