"""Rewrites every queue pipeline of a script that can be rewritten whole."""

from collections.abc import Callable
from dataclasses import dataclass

import libcst as cst

from tfpipe.convert import calls, follow_queue, nodes, queue_api
from tfpipe.convert.edits import Edits
from tfpipe.convert.route import Route
from tfpipe.convert.script import Left, Script

# Given the name of a function, another file that uses it.
OutsideUser = Callable[[str], str | None]


@dataclass(frozen=True)
class Outcome:
    edits: Edits
    rewritten: list[cst.Call]  # the producers
    left: list[Left]


def rewrite(script: Script, outside_user: OutsideUser) -> Outcome:
    routes: dict[cst.Call, list[Route]] = {}
    left: list[Left] = []
    for call in script.find(cst.Call):
        if script.qualified(call) in queue_api.PRODUCERS:
            try:
                routes[call] = follow_queue.routes_from(script, call)
            except Left as reason:
                left.append(reason)
    # Pipelines that share a helper stand or fall together.
    while conflict := _first_conflict(script, routes, outside_user):
        producer, objection = conflict
        del routes[producer]
        left.append(objection)

    edits = Edits(script)
    finished = [route for group in routes.values() for route in group]
    for route in finished:
        edits.absorb(route.edits)
    left += _other_queues(script, finished, explained=bool(left))
    by_line = {script.line(reason.node): reason for reason in reversed(left)}
    return Outcome(edits, list(routes), [by_line[line] for line in sorted(by_line)])


def _first_conflict(
    script: Script, routes: dict[cst.Call, list[Route]], outside_user: OutsideUser
) -> tuple[cst.Call, Left] | None:
    every = [route for group in routes.values() for route in group]
    changed_calls = {call for route in every for call in route.changed_calls}
    converted = {target for route in every for target in route.converted_targets}
    rewritten_calls = {call for route in every for call in (route.producer, *route.batchers)}
    effects: dict[cst.CSTNode, str] = {}
    for route in every:
        for function in dict.fromkeys(route.changed_calls.values()):
            name = function.name.value
            for mention in calls.references(script, function):
                if mention not in changed_calls:
                    reason = f"{name}() has to change, but this use of it cannot be converted"
                    return route.producer, Left(mention, reason)
            if user := outside_user(name):
                return route.producer, Left(function, f"{name}() has to change, but {user} uses it")
        if partner := _seeded_partner(script, route, rewritten_calls):
            reason = f"its seed may keep it in step with line {script.line(partner)}, which is left"
            return route.producer, Left(route.producer, reason)
        for target in sorted(route.awaited_targets - converted, key=script.position):
            return route.producer, Left(target, "this may take the place of a queue's data")
        for node, effect in route.edits.effect_on_each_node().items():
            if effects.setdefault(node, effect) != effect:
                reason = "two pipelines share code that each would rewrite in its own way"
                return route.producer, Left(route.producer, reason)
    return None


def _seeded_partner(script: Script, route: Route, rewritten: set[cst.Call]) -> cst.Call | None:
    """A queue that stays, and may share a seed with `route`. tf.data shuffles in another order."""
    own = [seed for call in (route.producer, *route.batchers) if (seed := _seed(script, call))]
    for call in script.find(cst.Call) if own else ():
        if call not in rewritten and (other := _seed(script, call)):
            for seed in own:
                are_literal = isinstance(seed, cst.Integer) and isinstance(other, cst.Integer)
                if not are_literal or seed.deep_equals(other):
                    return call
    return None


def _seed(script: Script, call: cst.Call) -> cst.BaseExpression | None:
    name = script.qualified(call)
    if not queue_api.is_queue_call(name):
        return None
    by_position = dict(zip(queue_api.PARAMETERS.get(name, ()), call.args, strict=False))
    for argument in call.args:
        is_seed = (
            argument.keyword.value == "seed"
            if argument.keyword
            else by_position.get("seed") is argument
        )
        if is_seed and script.code(argument.value) != "None":
            return argument.value
    return None


def _other_queues(script: Script, finished: list[Route], explained: bool) -> list[Left]:
    """What no producer led to. With `explained`, its cause has most likely been given."""
    converted = {batcher for route in finished for batcher in route.batchers}
    removed = {statement for route in finished for statement in route.edits.removed}
    replaced = {node for route in finished for node in route.edits.replaced}
    found, unfed = [], []
    for call in script.find(cst.Call):
        name = script.qualified(call)
        if queue_api.is_unsupported(name):
            found.append(queue_api.unsupported(script, call))
        elif name in queue_api.BATCHERS and call not in converted:
            unfed.append(Left(call, "no string, slice or range producer in this file feeds this"))
        elif nodes.method_name(call) in ("read", "read_up_to") and _is_reader(script, call):
            gone = any(
                node in removed or node in replaced for node in (call, *script.ancestors(call))
            )
            if not gone:
                unfed.append(Left(call, "this reads a queue that no producer in this file makes"))
    return found or ([] if explained else unfed)


def _is_reader(script: Script, call: cst.Call) -> bool:
    assert isinstance(call.func, cst.Attribute)
    made = script.value_of(call.func.value) or call.func.value
    name = script.qualified(made)
    return isinstance(made, cst.Call) and name.startswith("tf.") and name.endswith("Reader")
