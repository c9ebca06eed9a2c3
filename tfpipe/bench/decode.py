"""Images per second from TensorFlow's decoder alone, on one core and on all."""

import statistics
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import tensorflow as tf

from tfpipe.bench import images, timing
from tfpipe.bench.files import File
from tfpipe.bench.outcome import BadInput, Note, Progress, Spread
from tfpipe.hardware import limits

_MOST_IMAGES = 256
_LONGEST_PASS_S = 0.3  # over the sample, on one core
_LONGEST_SEARCH_S = 10
_BUDGET_S = 2


@dataclass(frozen=True)
class Decode:
    path: str
    formats: dict[str, int]  # how many of each the sample holds
    mean_bytes: float
    mean_megapixels: float
    cores: int
    one_core: Spread  # images per second
    all_cores: Spread
    notes: list[Note]


def _pixels(encoded: tf.Tensor) -> tf.Tensor:
    image = tf.io.decode_image(encoded, expand_animations=False)
    return tf.reduce_prod(tf.shape(image, tf.int64)[:2])


@tf.function(input_signature=[tf.TensorSpec([None], tf.string), tf.TensorSpec([], tf.int32)])
def _decode_in_turn(sample: tf.Tensor, passes: tf.Tensor) -> tf.Tensor:
    """A loop inside the graph, so that Python takes no part of the time."""
    count = tf.size(sample)
    _, pixels = tf.while_loop(
        lambda i, _: i < count * passes,
        lambda i, pixels: (i + 1, pixels + _pixels(sample[i % count])),
        (0, tf.constant(0, tf.int64)),
        parallel_iterations=1,
    )
    return pixels


def measure(root: Path, files: Sequence[File], progress: Progress) -> Decode:
    progress(f"Looking for images in {root}")
    with tf.device("/CPU:0"):
        sample, pixels, damaged = _sample(files)
        encoded = tf.constant(sample, tf.string)
    if not sample:
        found = f"none of the {damaged} images tried can be decoded" if damaged else "found no"
        kinds = "" if damaged else " JPEG, PNG, GIF, BMP or WebP image, loose or in TFRecords"
        raise BadInput(found + kinds, root)

    def decode(passes: int) -> None:
        with tf.device("/CPU:0"):
            _decode_in_turn(encoded, passes).numpy()

    def rate(threads: int) -> Spread:
        def seconds_for(passes: int) -> float:
            start = time.perf_counter()
            list(pool.map(decode, [passes] * threads))
            return time.perf_counter() - start

        progress(f"Decoding on {threads} core{'s' * (threads > 1)}")
        with ThreadPoolExecutor(threads) as pool:
            return timing.rate(seconds_for, len(sample) * threads, _BUDGET_S)

    cores = limits.cores()
    one_core = rate(1)
    skipped = f"{damaged} of the {damaged + len(sample)} images tried could not be decoded."
    return Decode(
        str(root),
        formats=dict(Counter(str(images.format_of(image)) for image in sample).most_common()),
        mean_bytes=statistics.mean(map(len, sample)),
        mean_megapixels=statistics.mean(pixels) / 1e6,
        cores=cores,
        one_core=one_core,
        all_cores=rate(cores) if cores > 1 else one_core,
        notes=[Note("damaged-images", skipped)] if damaged else [],
    )


def _sample(files: Sequence[File]) -> tuple[list[bytes], list[int], int]:
    """Images that decode, their pixel counts, and how many others did not."""
    sample, pixels, damaged, decoding_s = [], [], 0, 0.0
    deadline = time.monotonic() + _LONGEST_SEARCH_S
    for encoded in images.candidates(files, _MOST_IMAGES, deadline):
        start = time.perf_counter()
        try:
            shape = tf.io.decode_image(encoded, expand_animations=False).shape
        except tf.errors.OpError:
            damaged += 1
            continue
        sample.append(encoded)
        pixels.append(shape[0] * shape[1])
        decoding_s += time.perf_counter() - start
        if len(sample) == _MOST_IMAGES or decoding_s > _LONGEST_PASS_S:
            break
    return sample, pixels, damaged
