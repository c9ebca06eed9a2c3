"""What the passes that change how a JPEG is decoded have in common."""

from typing import Any

import tensorflow as tf

from tfpipe.pipeline.body import Body

DECODERS = {"DecodeJpeg", "DecodeImage"}
RATIOS = (1, 2, 4, 8)
_RESIZES = {"ResizeBilinear", "ResizeBicubic", "ResizeArea"}
_ON_THE_WAY = {"Identity", "ExpandDims", "Cast", "Mul", "RealDiv"}
_JPEG_SETTINGS = ("channels", "fancy_upscaling", "dct_method")


def settings(decode: tf.Operation) -> dict[str, Any] | None:
    """The arguments that make `DecodeJpeg` do as `decode` does, if it gives plain pixels."""
    if decode.type not in DECODERS or decode.get_attr("channels") not in (1, 3):
        return None
    if decode.type == "DecodeImage":
        is_plain = decode.outputs[0].dtype == tf.uint8 and not decode.get_attr("expand_animations")
        return {"channels": decode.get_attr("channels")} if is_plain else None
    if decode.get_attr("ratio") != 1 or decode.get_attr("try_recover_truncated"):
        return None
    return {name: decode.get_attr(name) for name in _JPEG_SETTINGS}


def is_whole(encoded: tf.Tensor) -> tf.Tensor:
    """False for a PNG under another name, and for a JPEG that is cut short and must still fail."""
    end = tf.strings.substr(encoded, tf.maximum(tf.strings.length(encoded) - 2, 0), 2)
    return tf.equal(tf.strings.substr(encoded, 0, 3) + end, b"\xff\xd8\xff\xff\xd9")


def shape_in_header(decode: tf.Operation, encoded: tf.Tensor) -> tf.Tensor:
    size = tf.raw_ops.ExtractJpegShape(contents=encoded)
    return size * [1, 1, 0] + [0, 0, decode.get_attr("channels")]


def resized_to(pixels: tf.Tensor, body: Body) -> list[int] | None:
    """The size of a smooth resize, if nothing else reads the pixels or their shape."""
    found = users(pixels, body.ops, through=_ON_THE_WAY)
    passing = [user for user in found if user.type in _ON_THE_WAY]
    reads = [user for user in found if user not in passing]
    if len(reads) != 1 or reads[0].type not in _RESIZES:
        return None
    if any(output.op in (pixels.op, *passing) for output in body.outputs):
        return None
    for op in passing:
        others = [tensor for tensor in op.inputs if tensor.op not in (pixels.op, *passing)]
        if len(op.inputs) - len(others) > 1 or any(tensor.shape != [] for tensor in others):
            return None
    size = tf.get_static_value(reads[0].inputs[1])
    return None if size is None or pixels.shape[-3:-1].num_elements() else size.tolist()


def halvings(size: tf.Tensor, target: list[int]) -> tf.Tensor:
    """The place in `RATIOS` of the least scale that leaves `size` as large as `target`."""
    return tf.reduce_sum(tf.cast(tf.reduce_min(size // target) >= RATIOS[1:], tf.int32))


def users(tensor: tf.Tensor, ops: list[tf.Operation], through: set[str]) -> list[tf.Operation]:
    """The ops among `ops` that read `tensor`, directly or by way of the op types in `through`."""
    same, found = {tensor.ref()}, []
    for op in ops:
        if any(source.ref() in same for source in op.inputs):
            found.append(op)
            if op.type in through:
                same.add(op.outputs[0].ref())
    return found
