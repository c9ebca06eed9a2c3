"""Keeps TensorFlow's graph optimizer off a function until it is needed.

Every new iterator runs Grappler on each of its functions, and on all that they might call. That
takes 5 to 150 ms for each, in every epoch, before the first batch is begun.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

# With this, captured_function.cc instantiates for one device, and that path has no Grappler.
_ONE_DEVICE = "experimental_ints_on_device"
_DEFERRED = "tfpipe_deferred"


def unoptimized(function: Any) -> Any:
    """Its conds and loops stay single ops, so a loop's steps run one at a time."""
    if any(result.dtype == tf.int32 for result in function.outputs):
        return function  # it would end in an op that tf.data's own rewrites stumble over
    attributes = dict.fromkeys([_ONE_DEVICE, "_tf_data_function"], tf.compat.v1.AttrValue(b=True))
    copy = type(function).from_func_graph(function.graph, function.function_type, attributes)
    if not tf.executing_eagerly():
        copy.add_to_graph(tf.compat.v1.get_default_graph())
    return copy


def deferred(make: Callable[[], list[tf.Tensor]]) -> list[tf.Tensor]:
    """Calls `make` as a function that is optimized when it first runs, if it ever does."""

    def deferred_part() -> list[tf.Tensor]:
        return [tf.constant(True), *make()]  # a kernel of checks has no result

    attributes = {"_noinline": True, "_tf_data_function": True}
    function = tf.function(deferred_part, autograph=False, experimental_attributes=attributes)
    with tf.name_scope(_DEFERRED):
        marker, *results = function()
    call = marker.op
    config = tf.compat.v1.ConfigProto.FromString(call.get_attr("config_proto"))
    # As tf.data has it. Constant folding would turn x / 3 into a product, and trust set_shape.
    rewrites = config.graph_options.rewrite_options
    rewrites.layout_optimizer = rewrites.constant_folding = rewrites.OFF
    call._set_attr("config_proto", tf.compat.v1.AttrValue(s=config.SerializeToString()))
    return list(results)


def is_deferred(op: tf.Operation) -> bool:
    return _DEFERRED in op.name and bool(op.type.endswith("PartitionedCall"))
