"""Learns to find discs, from JPEG images and PNG masks that share a random crop and flip."""

import argparse
import glob
import os
import threading
import time

import keras
import psutil
import tensorflow as tf

import tfpipe

BATCH_SIZE, CROP, READERS = 8, 128, 16
MEMORY_LIMIT, OUT_OF_MEMORY = 2.5e9, 3
INPUTS = {
    "serial": "one example at a time",
    "parallel": "many readers, each with a small buffer of decoded pairs",
    "tfpipe": "the serial one, optimized",
}

Pair = tuple[tf.Tensor, tf.Tensor]


def load(image_path: tf.Tensor, mask_path: tf.Tensor) -> Pair:
    image = tf.io.decode_jpeg(tf.io.read_file(image_path), channels=3)
    mask = tf.io.decode_png(tf.io.read_file(mask_path), channels=1)
    return tf.cast(image, tf.float32) / 255, tf.cast(mask, tf.float32) / 255


def augment(image: tf.Tensor, mask: tf.Tensor) -> Pair:
    both = tf.image.random_crop(tf.concat([image, mask], -1), [CROP, CROP, 4])
    both = tf.image.random_flip_left_right(both)
    return both[..., :3], both[..., 3:]


def batches(kind: str) -> tf.data.Dataset:
    paths = sorted(glob.glob("data/*.jpg")), sorted(glob.glob("data/*.png"))
    pairs = tf.data.Dataset.from_tensor_slices(paths).shuffle(len(paths[0])).repeat()
    if kind == "parallel":
        readers = tf.data.Dataset.range(READERS).interleave(
            lambda index: pairs.shard(READERS, index).map(load).shuffle(4 * BATCH_SIZE),
            cycle_length=READERS,
            num_parallel_calls=READERS,
        )
        return readers.map(augment, tf.data.AUTOTUNE).batch(BATCH_SIZE)
    dataset = pairs.map(load).map(augment).batch(BATCH_SIZE)
    return tfpipe.optimize(dataset, memory_budget="1200MB") if kind == "tfpipe" else dataset


def watch_memory(peak: list[int]) -> None:
    """Stands in for the kernel on a small machine, so that yours is safe."""
    while peak[0] < MEMORY_LIMIT:
        peak[0] = max(peak[0], psutil.Process().memory_info().rss)
        time.sleep(0.02)
    print(f"out of memory: the job has passed its {MEMORY_LIMIT / 1e9} GB", flush=True)
    os._exit(OUT_OF_MEMORY)


def worst_agreement(dataset: tf.data.Dataset) -> float:
    """The discs are magenta, so an image shows where its mask should be."""
    shares = []
    for images, masks in dataset.take(10):
        is_disc = images[..., 0] + images[..., 2] - 2 * images[..., 1] > 1.2
        agrees = tf.cast(is_disc == (masks[..., 0] > 0.5), tf.float32)
        shares.append(tf.reduce_mean(agrees, [1, 2]))
    return float(tf.reduce_min(shares))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--input", choices=INPUTS, required=True, help=str(INPUTS))
    parser.add_argument("--steps", type=int, default=200)
    given = parser.parse_args()
    threading.Thread(target=watch_memory, args=[peak := [0]], daemon=True).start()

    dataset = batches(given.input)
    model = keras.Sequential(
        [
            keras.Input([CROP, CROP, 3]),
            keras.layers.Conv2D(8, 4, strides=4, activation="relu"),
            keras.layers.Conv2D(8, 3, padding="same", activation="relu"),
            keras.layers.Conv2DTranspose(1, 4, strides=4),
        ]
    )
    model.compile(keras.optimizers.Adam(0.01), keras.losses.BinaryCrossentropy(from_logits=True))
    start = time.perf_counter()
    history = model.fit(dataset, steps_per_epoch=given.steps, shuffle=False, verbose=0).history
    rate = given.steps * BATCH_SIZE / (time.perf_counter() - start)
    print(f"{rate:.0f} examples/s, loss {history['loss'][0]:.2f}, peak {peak[0] / 1e9:.2f} GB")
    print(f"each mask fits its image in {worst_agreement(dataset):.1%} of the pixels or more")


if __name__ == "__main__":
    main()
