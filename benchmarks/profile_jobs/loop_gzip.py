"""Inflates large compressed records, and uses only the start of each."""

import inputs
import models
import tensorflow as tf
from harness import FLAGS, Stopwatch, files

dataset = tf.data.TFRecordDataset(files("gzip"), compression_type="GZIP")
if FLAGS.fixed:  # packed again ahead of training, since `optimize` gains nothing here
    dataset = tf.data.TFRecordDataset(files("repacked"))
dataset = dataset.batch(32).map(inputs.decode_raw).repeat().prefetch(2)

step = models.training_step(models.classifier(models.SMALL))
stopwatch = Stopwatch(warm_up=40)
for images, labels in inputs.constant_if_asked(dataset):
    step(images, labels)
    stopwatch.tick()
