"""A name for what a body computes, which is the same in every process and changes when that does.

Disk caches are filed under it, so a change here loses what users have stored.
"""

import hashlib
from graphlib import TopologicalSorter
from typing import Any

import tensorflow as tf

from tfpipe._tf import graphs
from tfpipe.pipeline.body import Body


def of(body: Body) -> str:
    """It covers TensorFlow's version too, since another may decode to other pixels."""
    return _hash(tf.__version__, _function(body.function.function_def, body.function.graph))


def _hash(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def _function(definition: Any, graph: tf.Graph) -> str:
    """Names, order and the Identity ops that rewrites leave behind do not count."""
    arguments = definition.signature.input_arg
    known = {argument.name: _hash(index, argument.type) for index, argument in enumerate(arguments)}
    nodes = {node.name: node for node in definition.node_def if node.op != "NoOp"}
    inputs = {name: [i for i in node.input if i[0] != "^"] for name, node in nodes.items()}

    def tensor(reference: str) -> str:
        name, _, output = reference.partition(":")
        is_passed_on = name not in nodes or nodes[name].op == "Identity"
        return known[name] if is_passed_on else _hash(known[name], output)

    needs = {name: [i.partition(":")[0] for i in read] for name, read in inputs.items()}
    for name in filter(nodes.__contains__, TopologicalSorter(needs).static_order()):
        node, read = nodes[name], list(map(tensor, inputs[name]))
        known[name] = (
            read[0] if node.op == "Identity" else _hash(node.op, read, _attrs(node, graph))
        )
    results = [tensor(definition.ret[result.name]) for result in definition.signature.output_arg]
    # All the ops, so that the checks count too.
    return _hash(results, sorted({known[n] for n, node in nodes.items() if node.op != "Identity"}))


def _attrs(node: Any, graph: tf.Graph) -> list[tuple[str, object]]:
    def value(attribute: Any) -> object:
        if called := [f.name for f in (attribute.func, *attribute.list.func) if f.name]:
            return [_function(graphs.definition(name, graph), graph) for name in called]
        return hashlib.sha256(attribute.SerializeToString(deterministic=True)).hexdigest()

    return [(name, value(node.attr[name])) for name in sorted(node.attr) if name[0] != "_"]
