"""A Python generator makes the batches, behind a prefetch."""

from collections.abc import Iterator

import inputs
import models
import numpy as np
import tensorflow as tf
from harness import FLAGS, Stopwatch

IMAGES, LABELS = inputs.arrays(512)


def batches() -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for start in range(0, len(IMAGES), 32):
        smooth = [inputs.equalize(image, 3) for image in IMAGES[start : start + 32]]
        yield np.stack(smooth), LABELS[start : start + 32]


signature = tf.TensorSpec([32, *inputs.SHAPE]), tf.TensorSpec([32], tf.int64)
dataset = tf.data.Dataset.from_generator(batches, output_signature=signature)
if FLAGS.fixed:
    dataset = tf.data.Dataset.from_tensor_slices(tuple(map(np.stack, zip(*batches(), strict=True))))
dataset = dataset.repeat().prefetch(2)

step = models.training_step(models.classifier(models.SMALL))
stopwatch = Stopwatch()
for images, labels in inputs.constant_if_asked(dataset):
    step(images, labels)
    stopwatch.tick()
