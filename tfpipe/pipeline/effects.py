"""What running some ops may do. It is read from the graph, never from two runs that agree."""

import enum
import re
from collections.abc import Iterable
from typing import Any

import tensorflow as tf

from tfpipe._tf import graphs


class Effects(enum.Flag):
    """Independent facts. With none of them, the same input always gives the same output."""

    NONE = 0
    DRAWS = enum.auto()  # random numbers with no seed
    SEEDED = enum.auto()  # random numbers of a sequence, so the order of the calls matters
    VARIES = enum.auto()  # it changes nothing, but another pass may give other results
    GENERATOR = enum.auto()  # it moves on a variable that holds a seed
    STATEFUL = enum.auto()  # it reads or changes anything else
    OPAQUE = enum.auto()  # Python, or a stage or dataset that tfpipe cannot see into
    CACHED = enum.auto()  # it fills one of tfpipe's caches in memory, which changes no result

    @property
    def is_pure(self) -> bool:
        return not self

    @property
    def has_state(self) -> bool:
        """If so, it must run exactly as often and as early as it did."""
        return bool(self & (Effects.GENERATOR | Effects.STATEFUL | Effects.OPAQUE))

    @property
    def is_orderless(self) -> bool:
        """If so, its calls may be made in any order, and at once."""
        return not self.has_state and Effects.SEEDED not in self


# Name scopes that mark tfpipe's own ops.
MEMO_SCOPE, DISK_SCOPE, OWN_SCOPE = "tfpipe_memo", "tfpipe_disk", "tfpipe_own"
KERNEL_SCOPE = "tfpipe_kernel"

# Flagged stateful only to keep the graph optimizer off them, or pure if their functions are.
_PURE_OPS = {
    *("Assert", "CheckNumerics", "DeepCopy", "ReadFile", "MatchingFiles"),
    *("If", "While", "Case", "StatefulPartitionedCall"),
}
_PURE_DATASET = re.compile(
    r"(TFRecord|TextLine|FixedLengthRecord|CSV|Tensor|TensorSlice|Range|Zip|Concatenate|Map"
    r"|FlatMap|Filter|Scan|Skip|Take|Shard|Batch|PaddedBatch|Unbatch|Options)Dataset(V\d)?"
)
_USES_VARIABLE = {"ReadVariableOp", "AssignVariableOp", "AssignAddVariableOp"}
_KERAS_SEED = "seed_generator_state"


def joined(every: Iterable[Effects]) -> Effects:
    found = Effects.NONE
    for each in every:
        found |= each
    return found


def of_ops(ops: Iterable[tf.Operation]) -> Effects:
    return joined(_of_op(op) for op in ops if op.type != "Const")


def _of_op(op: tf.Operation) -> Effects:
    if graphs.reads_static_table(op):
        return Effects.NONE
    # Under TensorFlow 1's behavior, the ops in a cond do not carry the cache's scope.
    nodes = list(graphs.nodes_run_by(op, is_opaque=is_cache))
    handles = [tensor for tensor in op.inputs if tensor.dtype == tf.resource]
    if handles and all(_KERAS_SEED in graphs.resource_name(handle) for handle in handles):
        found = joined(Effects.GENERATOR if n.op in _USES_VARIABLE else of_node(n) for n in nodes)
    else:
        found = joined(map(of_node, nodes))
    return found | joined(map(_of_capture, op.inputs))


def _of_capture(tensor: tf.Tensor) -> Effects:
    """What a function takes from outside itself has effects that its own ops do not show."""
    outer = graphs.captured_as(tensor)
    if outer is None or outer.dtype == tf.resource:  # the ops that use a resource are judged
        return Effects.NONE
    if outer.dtype == tf.variant:  # a dataset
        return Effects.OPAQUE
    # In graph mode it is computed, or fed, anew each time that the iterator starts.
    return Effects.VARIES if graphs.may_change(outer) else Effects.NONE


def of_seeds(seed: int | None, seed2: int | None) -> Effects:
    """TensorFlow takes a pair of zeros to mean "no seed"."""
    return Effects.DRAWS if seed == 0 and seed2 == 0 else Effects.SEEDED


def share_a_seed(nodes: Iterable[Any]) -> bool:
    """Whether two random ops have the same seeds, and so are meant to draw the same numbers."""
    seeded = (node for node in nodes if Effects.SEEDED in of_node(node))
    seeds = [(node.attr["seed"].i, node.attr["seed2"].i) for node in seeded]
    return len(set(seeds)) < len(seeds)


def is_memo(node: Any) -> bool:
    """Whether `node` belongs to tfpipe's cache by key."""
    return MEMO_SCOPE in node.name


def is_cache(node: Any) -> bool:
    return is_memo(node) or DISK_SCOPE in node.name


def draws(op: tf.Operation) -> bool:
    return any("Random" in node.op or "seed2" in node.attr for node in graphs.nodes_run_by(op))


def of_node(node: Any) -> Effects:
    if is_memo(node):
        return Effects.CACHED
    if DISK_SCOPE in node.name:  # it writes nothing while a plan is made, so it may be probed
        return Effects.NONE
    if KERNEL_SCOPE in node.name:  # it writes only into what it has allocated
        return Effects.NONE
    if node.op in _PURE_OPS or _PURE_DATASET.fullmatch(node.op):
        return Effects.NONE
    if "seed" in node.attr and "seed2" in node.attr:  # not all of these are flagged stateful
        return of_seeds(node.attr["seed"].i, node.attr["seed2"].i)
    if node.op == "RngReadAndSkip":
        return Effects.GENERATOR
    if "Dataset" in node.op or "PyFunc" in node.op:  # whatever Python's author declared
        return Effects.OPAQUE
    return Effects.STATEFUL if graphs.is_stateful(node.op) else Effects.NONE
