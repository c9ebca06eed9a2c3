"""TensorFlow's own ops for what a loader does in Python, judged by its busiest lines."""

import linecache
import re
from collections import Counter
from collections.abc import Sequence

from tfpipe.profile.stacks import Sample

_NEARLY_ALL, _NOTICEABLE = 0.85, 0.02
_OPS = {
    r"Image\.open|imread|imdecode|load_img|\.convert\(": "tf.io.decode_image",
    r"resize|thumbnail|load_img.*target_size": "tf.image.resize",
    r"\.crop\(": "tf.image.crop_to_bounding_box",
    r"fliplr|\bflip\(|FLIP_LEFT_RIGHT|mirror\(": "tf.image.flip_left_right",
    r"rotate|warpAffine|affine_transform": "keras.layers.RandomRotation",
    r"wavfile\.read|wave\.open": "tf.audio.decode_wav",
    r"stft": "tf.signal.stft",
    r"to_categorical": "tf.one_hot",
}
_ONLY_COPIES = re.compile(r"(np|numpy)\.(asarray|array|stack)\(|img_to_array|astype|/=? ?255")


def for_lines_of(samples: Sequence[Sample]) -> list[str]:
    """None at all if much of the time goes to anything else."""
    found, covered = dict[str, None](), 0
    for (file, line), count in sorted(Counter((s.file, s.line) for s in samples).items()):
        text = linecache.getline(file, line).partition("#")[0]
        ops = [op for pattern, op in _OPS.items() if re.search(pattern, text)]
        covered += count * bool(ops or _ONLY_COPIES.search(text))
        found |= dict.fromkeys(ops if count >= _NOTICEABLE * len(samples) else ())
    return (
        [op for op in _OPS.values() if op in found] if covered >= _NEARLY_ALL * len(samples) else []
    )
