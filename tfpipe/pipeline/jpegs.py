"""What the passes that change how a JPEG is decoded have in common."""

from typing import Any

import tensorflow as tf

DECODERS = {"DecodeJpeg", "DecodeImage"}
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


def users(tensor: tf.Tensor, ops: list[tf.Operation], through: set[str]) -> list[tf.Operation]:
    """The ops among `ops` that read `tensor`, directly or by way of the op types in `through`."""
    same, found = {tensor.ref()}, []
    for op in ops:
        if any(source.ref() in same for source in op.inputs):
            found.append(op)
            if op.type in through:
                same.add(op.outputs[0].ref())
    return found
