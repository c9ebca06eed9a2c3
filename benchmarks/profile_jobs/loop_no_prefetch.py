"""Waits for a shard, then trains on it, though the model is the slower of the two."""

import inputs
import models
import tensorflow as tf
from harness import FLAGS, Stopwatch, files

dataset = tf.data.TFRecordDataset(files("slow/batches")).repeat().batch(32).map(inputs.decode_raw)
if FLAGS.fixed:
    dataset = dataset.prefetch(8)
dataset = inputs.without_tuning(dataset)

step = models.training_step(models.classifier(models.LARGE))
stopwatch = Stopwatch()
for images, labels in inputs.constant_if_asked(dataset):
    step(images, labels)
    stopwatch.tick()
