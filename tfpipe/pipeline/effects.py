"""What is pure. Read from the graph, never from two runs that happen to agree."""

import enum
import re
from collections.abc import Iterable
from typing import Any

import tensorflow as tf

from tfpipe._tf import graphs


class Effect(enum.IntEnum):
    """What running something may do, from the least binding to the most."""

    PURE = 0  # the same input gives the same output
    RANDOM = 1  # draws afresh, in no particular order
    SEEDED = 2  # draws from a reproducible sequence, so order matters
    STATE = 3  # reads or changes something else


MEMO_SCOPE, DISK_SCOPE = "tfpipe_memo", "tfpipe_disk"

# Flagged stateful only to keep the graph optimizer off them, or pure if their functions are.
_PURE_OPS = {
    *("Assert", "CheckNumerics", "DeepCopy", "ReadFile", "MatchingFiles"),
    *("If", "While", "Case", "StatefulPartitionedCall"),
}
_PURE_DATASET = re.compile(
    r"(TFRecord|TextLine|FixedLengthRecord|CSV|Tensor|TensorSlice|Range|Zip|Concatenate|Map"
    r"|FlatMap|Filter|Scan|Skip|Take|Shard|Batch|Unbatch|Options)Dataset(V\d)?"
)
# Python code can do anything, whatever its author declared.
_IMPURE_OPS = {"PyFuncStateless"}


def of_ops(ops: Iterable[tf.Operation]) -> Effect:
    unknown = (op for op in ops if op.type != "Const" and not graphs.reads_static_table(op))
    # Under TensorFlow 1's behavior, the ops in a cond do not carry the cache's scope.
    nodes = (node for op in unknown for node in graphs.nodes_run_by(op, is_opaque=is_cache))
    return max(map(of_node, nodes), default=Effect.PURE)


def of_seeds(seed: int | None, seed2: int | None) -> Effect:
    """TensorFlow takes a pair of zeros to mean "no seed"."""
    return Effect.RANDOM if seed == 0 and seed2 == 0 else Effect.SEEDED


def is_memo(node: Any) -> bool:
    """Whether `node` belongs to tfpipe's cache by key, whose state changes no result."""
    return MEMO_SCOPE in node.name


def is_cache(node: Any) -> bool:
    return is_memo(node) or DISK_SCOPE in node.name


def draws(op: tf.Operation) -> bool:
    return any("Random" in node.op or "seed2" in node.attr for node in graphs.nodes_run_by(op))


def of_node(node: Any) -> Effect:
    if is_memo(node) and graphs.is_stateful(node.op):
        return Effect.RANDOM
    if DISK_SCOPE in node.name:  # it writes nothing while a plan is made, so it may be probed
        return Effect.PURE
    if node.op in _PURE_OPS or _PURE_DATASET.fullmatch(node.op):
        return Effect.PURE
    if "seed" in node.attr and "seed2" in node.attr:  # not all of these are flagged stateful
        return of_seeds(node.attr["seed"].i, node.attr["seed2"].i)
    if "Dataset" in node.op or node.op in _IMPURE_OPS or graphs.is_stateful(node.op):
        return Effect.STATE
    return Effect.PURE
