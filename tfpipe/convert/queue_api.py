"""TensorFlow 1's queue functions: their parameters, and which of them tfpipe rewrites."""

import re

import libcst as cst

from tfpipe.convert import nodes
from tfpipe.convert.script import Left, Script

_PRODUCER = "num_epochs shuffle seed capacity shared_name name"
_BATCHER_END = "allow_smaller_final_batch shared_name name"

PRODUCERS = {
    "tf.train.string_input_producer": f"string_tensor {_PRODUCER} cancel_op",
    "tf.train.slice_input_producer": f"tensor_list {_PRODUCER}",
    "tf.train.range_input_producer": f"limit {_PRODUCER}",
}
BATCHERS = {
    "tf.train.batch": (
        f"tensors batch_size num_threads capacity enqueue_many shapes dynamic_pad {_BATCHER_END}"
    ),
    "tf.train.shuffle_batch": (
        "tensors batch_size capacity min_after_dequeue num_threads seed enqueue_many shapes "
        + _BATCHER_END
    ),
}
READERS = {
    "tf.TFRecordReader": "name options",
    "tf.TextLineReader": "skip_header_lines name",
    "tf.WholeFileReader": "name",
    "tf.FixedLengthRecordReader": "record_bytes header_bytes footer_bytes hop_bytes name encoding",
}
PARAMETERS = {name: text.split() for name, text in (PRODUCERS | BATCHERS | READERS).items()}

_OTHER_NAMES = (
    r"(shuffle_)?batch_join|maybe_(shuffle_)?batch(_join)?|input_producer|QueueRunner"
    r"|(Padding)?FIFOQueue|RandomShuffleQueue|PriorityQueue|DatasetDataProvider|prefetch_queue"
    r"|parallel_read|single_pass_read|bucket(_by_sequence_length)?|read_(keyed_)?batch_\w+"
)
_OTHER = re.compile(rf"(tf|tf_slim)\.(?!data\.)(\w+\.)*({_OTHER_NAMES})")
_MENTION = re.compile(rf"_input_producer|Reader\b|\bbatch\b|shuffle_batch|{_OTHER_NAMES}".encode())

Arguments = dict[str, cst.BaseExpression]


def may_have_queues(source: bytes) -> bool:
    """A quick look at the text, which spares most files the full analysis."""
    return (b"tensorflow" in source or b"tf_slim" in source) and bool(_MENTION.search(source))


def is_unsupported(name: str) -> bool:
    """Whether `name` makes a queue that tfpipe does not rewrite."""
    private = name.startswith("tf.python.training.input.")
    return private or _OTHER.fullmatch(name) is not None


def is_queue_call(name: str) -> bool:
    return name in PRODUCERS or name in BATCHERS or is_unsupported(name)


def unsupported(script: Script, call: cst.Call) -> Left:
    name = script.qualified(call).rpartition(".")[2]
    return Left(call, f"tfpipe does not convert {name}(); write this pipeline in tf.data by hand")


def arguments(script: Script, call: cst.Call) -> Arguments:
    """The arguments of a call in PARAMETERS, without those that are a literal None."""
    name = script.qualified(call)
    bound = nodes.bind_arguments(call, PARAMETERS[name])
    if bound is None:
        raise Left(call, f"the arguments of {name} are starred or unknown; write each one out")
    given = {
        key: argument.value
        for key, argument in bound.items()
        if key == "shuffle" or script.code(argument.value) != "None"
    }
    required = {"string_tensor", "tensor_list", "limit", "tensors", "batch_size", "record_bytes"}
    required |= {"capacity", "min_after_dequeue"} if name.endswith("shuffle_batch") else set()
    if missing := sorted(required.intersection(PARAMETERS[name]) - given.keys()):
        raise Left(call, f"{name} is missing its argument {missing[0]}")
    for key in given.keys() & {"shared_name", "cancel_op"}:
        raise Left(given[key], f"{key} lets other code reach this queue; remove it if none does")
    return given
