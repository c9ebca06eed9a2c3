"""Prepares each image in Python, inside the pipeline."""

import inputs
import models
import numpy as np
import tensorflow as tf
from harness import FLAGS, STEPS, Stopwatch


def prepare(image: tf.Tensor, label: tf.Tensor) -> inputs.Example:
    smooth = tf.numpy_function(lambda pixels: inputs.equalize(pixels, 3), [image], tf.float32)
    return tf.ensure_shape(smooth, inputs.SHAPE), label


images, labels = inputs.arrays(512)
if FLAGS.fixed:
    images = np.stack([inputs.equalize(image, 3) for image in images])
dataset = tf.data.Dataset.from_tensor_slices((images, labels)).repeat()
if not FLAGS.fixed:
    dataset = dataset.map(prepare, num_parallel_calls=tf.data.AUTOTUNE)
dataset = dataset.batch(32).prefetch(tf.data.AUTOTUNE)

model = models.classifier(models.SMALL)
timer = models.Timer(Stopwatch())
model.fit(inputs.constant_if_asked(dataset), steps_per_epoch=STEPS, callbacks=[timer], verbose=0)
