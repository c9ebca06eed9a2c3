"""The usual ImageNet recipe: a crop of random size, resize, flip, colour jitter, normalize."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import tensorflow as tf

from benchmarks import dali, guide, limits, loaders, pictures
from benchmarks.workload import Workload, files, tfpipe_variants

EXAMPLES, BATCH_SIZE, BUFFER = 1024, 64, 256
SIZE, AREA, RATIO = 224, (0.08, 1.0), (3 / 4, 4 / 3)
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
JITTER = 0.4


def write(folder: Path) -> None:
    pictures.write_records(folder, EXAMPLES, 500, 375)
    dali.write_indexes(folder)
    pictures.write_files(folder, EXAMPLES, 500, 375)  # the same ones, for the loaders in Python


def crop_and_flip(image: tf.Tensor) -> tf.Tensor:
    begin, size, _ = tf.image.sample_distorted_bounding_box(
        tf.shape(image),
        tf.zeros([1, 0, 4]),
        min_object_covered=0,
        aspect_ratio_range=RATIO,
        area_range=AREA,
        use_image_if_no_bounding_boxes=True,
    )
    image = tf.slice(image, begin, size)
    image.set_shape([None, None, 3])
    return tf.image.random_flip_left_right(tf.image.resize(image, [SIZE, SIZE]))


def augment(image: tf.Tensor) -> tf.Tensor:
    image = tf.image.random_brightness(crop_and_flip(image) / 255, JITTER / 2)
    image = tf.image.random_saturation(image, 1 - JITTER, 1 + JITTER)
    image = tf.image.random_contrast(image, 1 - JITTER, 1 + JITTER)
    return (tf.clip_by_value(image, 0, 1) - MEAN) / STD


def with_augmentation(change: Callable[[tf.Tensor], tf.Tensor]) -> Callable[[Path], Any]:
    def load(record: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        features = tf.io.parse_single_example(record, pictures.RECORD)
        return change(tf.io.decode_jpeg(features["image"], channels=3)), features["label"]

    def by_guide(folder: Path) -> tf.data.Dataset:
        records = guide.records(files(folder, "*.tfrecord"), tf.data.TFRecordDataset)
        examples = records.shuffle(BUFFER).repeat().map(load, guide.AUTOTUNE)
        return examples.batch(BATCH_SIZE).prefetch(guide.AUTOTUNE)

    return by_guide


by_guide = with_augmentation(augment)


def by_dali(folder: Path) -> Iterator[Any]:
    def define(fn: Any) -> tuple[Any, Any]:
        jpeg, label = dali.records(folder, BUFFER)
        pixels = fn.decoders.image_random_crop(jpeg, random_area=AREA, random_aspect_ratio=RATIO)
        pixels = fn.resize(pixels, size=[SIZE, SIZE], antialias=False)
        names = ("brightness", "saturation", "contrast")
        jitter = {name: fn.random.uniform(range=(1 - JITTER, 1 + JITTER)) for name in names}
        mean, std = ([255 * each for each in numbers] for numbers in (MEAN, STD))
        return fn.crop_mirror_normalize(
            fn.color_twist(pixels, **jitter),
            mirror=fn.random.coin_flip(),
            mean=mean,
            std=std,
            output_layout="HWC",
        ), label

    return dali.batches(define, BATCH_SIZE)


def by_torchvision(folder: Path) -> Iterator[Any]:
    """Its docs advise tensors of bytes until the end, and its own decoder."""
    import torch
    from torchvision import io
    from torchvision.transforms import v2

    steps = [
        v2.RandomResizedCrop(SIZE, AREA, RATIO, antialias=True),
        v2.RandomHorizontalFlip(),
        v2.ColorJitter(brightness=JITTER, contrast=JITTER, saturation=JITTER),
        v2.ToDtype(torch.float32, scale=True),
        v2.Normalize(MEAN, STD),
    ]
    change = v2.Compose(steps)
    return loaders.batches(folder, lambda path: change(io.decode_image(path)), BATCH_SIZE)


def by_albumentations(folder: Path) -> Iterator[Any]:
    """Its docs advise cropping first, bytes until the end, and no threads in OpenCV."""
    import albumentations as a
    import cv2

    cv2.setNumThreads(0)
    jitter = (1 - JITTER, 1 + JITTER)
    steps = [
        a.RandomResizedCrop((SIZE, SIZE), AREA, RATIO),
        a.HorizontalFlip(),
        a.ColorJitter(brightness=jitter, contrast=jitter, saturation=jitter, hue=(0, 0), p=1),
        a.Normalize(MEAN, STD),
    ]
    change = a.Compose(steps)

    def load(path: str) -> Any:
        return change(image=cv2.imread(path, cv2.IMREAD_COLOR_RGB))["image"]

    return loaders.batches(folder, load, BATCH_SIZE)


WORKLOAD = Workload(
    EXAMPLES,
    BATCH_SIZE,
    write,
    {
        "guide": by_guide,
        "dali": by_dali,
        "torchvision": by_torchvision,
        "albumentations": by_albumentations,
        **tfpipe_variants(by_guide),
        **limits.variants(by_guide, pictures.encoded, tf.io.decode_jpeg, EXAMPLES // BATCH_SIZE),
    },
)
