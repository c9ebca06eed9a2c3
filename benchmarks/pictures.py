"""Makes the benchmarks' images from the photographs that come with scikit-image."""

import functools
import io
import random
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image

SHARDS = 4
TILE = 500


@functools.cache
def _photographs() -> list[Image.Image]:
    from skimage import data

    arrays = data.astronaut(), data.chelsea(), data.coffee(), data.rocket()
    return [Image.fromarray(array) for array in (*arrays, *data.stereo_motorcycle()[:2])]


def picture(width: int, height: int, rng: random.Random) -> Image.Image:
    """A random piece of a photograph. A large one is a mosaic, as enlarging would lose detail."""
    if width > TILE:
        mosaic = Image.new("RGB", (width, height))
        for left in range(0, width, TILE):
            for top in range(0, height, TILE):
                mosaic.paste(picture(TILE, TILE, rng), (left, top))
        return mosaic
    photo = rng.choice(_photographs())
    scale = min(1, photo.width / width, photo.height / height) * rng.uniform(0.8, 0.99)
    left = rng.uniform(0, photo.width - width * scale)
    top = rng.uniform(0, photo.height - height * scale)
    return photo.resize(
        (width, height), box=(left, top, left + width * scale, top + height * scale)
    )


def jpegs(count: int, width: int, height: int) -> Iterator[bytes]:
    rng = random.Random(0)
    for _ in range(count):
        jpeg = io.BytesIO()
        picture(width, height, rng).save(jpeg, "JPEG", quality=90)
        yield jpeg.getvalue()


def write_files(folder: Path, count: int, width: int, height: int, classes: int = 2) -> None:
    """As CLASS/NUMBER.jpg."""
    for label in range(classes):
        (folder / str(label)).mkdir()
    for i, jpeg in enumerate(jpegs(count, width, height)):
        (folder / f"{i % classes}/{i}.jpg").write_bytes(jpeg)


def labelled_files(folder: Path) -> tuple[list[str], np.ndarray]:
    paths = sorted(map(str, folder.glob("*/*.jpg")))
    return paths, np.array([int(path.rsplit("/", 2)[1]) for path in paths])


RECORD = {
    "image": tf.io.FixedLenFeature([], tf.string),
    "label": tf.io.FixedLenFeature([], tf.int64),
}


def write_records(folder: Path, count: int, width: int, height: int) -> None:
    images = jpegs(count, width, height)
    for shard in range(SHARDS):
        with tf.io.TFRecordWriter(str(folder / f"{shard}.tfrecord")) as writer:
            for i in range(count // SHARDS):
                example = tf.train.Example()
                example.features.feature["image"].bytes_list.value.append(next(images))
                example.features.feature["label"].int64_list.value.append(i % 10)
                writer.write(example.SerializeToString())
