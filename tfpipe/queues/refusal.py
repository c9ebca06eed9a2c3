"""Why a pipeline stays on its queues."""

import tensorflow as tf

from tfpipe.pipeline import places

SHARED = "is shared by consumers that tf.data cannot serve from one stream"

_SKETCH = """To feed it with tf.data, yield the examples from a generator:
    dataset = tf.data.Dataset.from_generator(examples, output_signature=({specs}))
    batch = tfpipe.next_batch(tfpipe.optimize(dataset.batch(batch_size, drop_remainder=True)))"""


class Refusal(Exception):
    """The data could not be kept the same."""

    def __init__(self, op: tf.Operation, reason: str, advice: str = "") -> None:
        super().__init__(f"{named(op)} {reason}." + (f" {advice}" if advice else ""))


def named(op: tf.Operation) -> str:
    place = places.of(op)
    return f"{op.name!r} ({op.type})" + (f" at {place}" if place else "")


def fed_from_python(queue: tf.Operation) -> Refusal:
    dtypes = queue.get_attr("component_types")
    shapes = [tf.TensorShape(shape) for shape in queue.get_attr("shapes")]
    sizes = [shape.as_list() if shape.rank is not None else None for shape in shapes]
    specs = "".join(
        f"tf.TensorSpec({size}, tf.{dtype.name}), "
        for size, dtype in zip(sizes or [None] * len(dtypes), dtypes, strict=True)
    )
    reason = "is fed from Python, not by a registered queue runner"
    return Refusal(queue, reason, _SKETCH.format(specs=specs.rstrip()))
