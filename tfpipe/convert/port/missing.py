"""What today's TensorFlow lacks even after porting, and what to do about each."""

import ast
import functools

from tfpipe.convert.port import names

_ESTIMATOR = "stay on TensorFlow 2.15 or older, or call the model function from a training loop"
_OLD_ESTIMATOR = "stay on TensorFlow 1.15, or call the model function from a training loop"
_DATASETS = "load the data with tf.keras.datasets or tensorflow_datasets"
_BY_HAND = "replace it by hand, or stay on TensorFlow 1.15"

# The longest prefix counts. All are under `tensorflow`.
REMEDIES = {
    "contrib": _BY_HAND,
    "contrib.cudnn_rnn": "use tf.keras.layers.LSTM or GRU; the variables' names differ",
    "contrib.data": "use tf.data and tf.data.experimental",
    "contrib.distribute": "use tf.distribute",
    "contrib.distributions": "use tf.distributions or tensorflow_probability",
    "contrib.eager": "use TensorFlow 2's own eager mode, without disable_v2_behavior()",
    "contrib.estimator": _OLD_ESTIMATOR,
    "contrib.ffmpeg": "use tf.audio.decode_wav, or decode the files beforehand",
    "contrib.framework.argsort": "use tf.argsort",
    "contrib.framework.init_from_checkpoint": "use tf.train.init_from_checkpoint",
    "contrib.framework.list_variables": "use tf.train.list_variables",
    "contrib.framework.load_variable": "use tf.train.load_variable",
    "contrib.framework.sort": "use tf.sort",
    "contrib.image": "use tf.raw_ops.ImageProjectiveTransformV3 to rotate, shift or warp",
    "contrib.keras": "use tf.keras",
    "contrib.layers.embed_sequence": "use tf.get_variable and tf.nn.embedding_lookup",
    "contrib.layers.real_valued_column": "use tf.feature_column.numeric_column",
    "contrib.learn": _OLD_ESTIMATOR,
    "contrib.learn.ModeKeys": "use the strings 'train', 'eval' and 'infer'",
    "contrib.learn.datasets": _DATASETS,
    "contrib.learn.preprocessing": "use tf.keras.layers.TextVectorization",
    "contrib.learn.python.learn.datasets": _DATASETS,
    "contrib.legacy_seq2seq": "write the decoder with tf.nn.dynamic_rnn or tf.nn.raw_rnn",
    "contrib.lite": "use tf.lite",
    "contrib.lookup": "use tf.lookup.StaticHashTable or tf.lookup.StaticVocabularyTable",
    "contrib.opt": "use an optimizer from tf.train or tf.keras.optimizers",
    "contrib.quantize": "use tensorflow_model_optimization, or quantize with tf.lite afterwards",
    "contrib.rnn": "use a cell from tf.nn.rnn_cell; the variables' names may differ",
    "contrib.seq2seq": "write the decoder with tf.nn.dynamic_rnn or tf.nn.raw_rnn",
    "contrib.signal": "use tf.signal",
    "contrib.summary": "use tf.summary",
    "contrib.tensorboard": "import projector from tensorboard.plugins",
    "contrib.tfprof": "use tf.profiler.profile",
    "contrib.tpu": "use tf.tpu, or tf.distribute.TPUStrategy",
    "contrib.training.HParams": "use types.SimpleNamespace or a dataclass",
    "contrib.training.bucket_by_sequence_length": "use Dataset.bucket_by_sequence_length",
    "contrib.training.create_train_op": "use tf_slim.training.create_train_op",
    "contrib.util.make_ndarray": "use tf.make_ndarray",
    "contrib.util.make_tensor_proto": "use tf.make_tensor_proto",
    "estimator": _ESTIMATOR,
    "estimator.ModeKeys": "use the strings 'train', 'eval' and 'infer'",
    "examples.tutorials": _DATASETS,
    "models": "copy the module from the tensorflow/models repository into your project",
    "python.estimator": _ESTIMATOR,
    "python.framework.ops.RegisterShape": "delete the call; shapes are inferred in C++",
    "python.layers.normalization.batch_normalization": "use tf.layers.batch_normalization",
    "python.ops.constant_op": "use tf.constant",
    "python.ops.seq2seq": "write the decoder with tf.nn.dynamic_rnn or tf.nn.raw_rnn",
    "tensorboard": "import it from the tensorboard package",
}

# Names that went before TensorFlow 1.0. They are not rewritten: the arguments often changed too.
RENAMED_BEFORE_1 = {
    "audio_summary": "summary.audio",
    "batch_matmul": "matmul",
    "complex_abs": "abs",
    "concat_v2": "concat",
    "histogram_summary": "summary.histogram",
    "image.per_image_whitening": "image.per_image_standardization",
    "image_summary": "summary.image",
    "inv": "reciprocal",
    "list_diff": "setdiff1d",
    "merge_all_summaries": "summary.merge_all",
    "merge_summary": "summary.merge",
    "mul": "multiply",
    "neg": "negative",
    "nn.bidirectional_rnn": "nn.static_bidirectional_rnn",
    "nn.deconv2d": "nn.conv2d_transpose",
    "nn.rnn": "nn.static_rnn",
    "pack": "stack",
    "scalar_summary": "summary.scalar",
    "select": "where",
    "sub": "subtract",
    "train.SummaryWriter": "summary.FileWriter",
    "unpack": "unstack",
}
_CROSS_ENTROPIES = {
    f"tensorflow.nn.{kind}_cross_entropy_with_logits"
    for kind in ("softmax", "sparse_softmax", "sigmoid")
}


@functools.lru_cache(maxsize=4096)
def note(name: str) -> str | None:
    if names.new_home(name) or not name.startswith("tensorflow."):
        return None
    path = names.without_compat(name).removeprefix("tensorflow.")
    for prefix in names.prefixes(path):
        if prefix in RENAMED_BEFORE_1:
            return f"tf.{prefix} went before TensorFlow 1.0; use tf.{RENAMED_BEFORE_1[prefix]}"
        if prefix in REMEDIES:
            return f"today's TensorFlow has no tf.{path}; {REMEDIES[prefix]}"
    return None


def call_note(name: str, call: ast.Call) -> str | None:
    """For arguments in the order that they had before TensorFlow 1.0."""
    match name, call.args:
        case "tensorflow.concat", [ast.Constant(value=int()), _, *_]:
            return "tf.concat takes the axis last since TensorFlow 1.0; swap the arguments"
        case "tensorflow.split", [ast.Constant(value=int()), _, _, *_]:
            return "tf.split takes the axis last since TensorFlow 1.0; swap the first and third"
        case _, [_, _, *_] if name in _CROSS_ENTROPIES:
            return "since TensorFlow 1.0 these arguments need their names: logits=, then labels="
    return None
