"""Saves a checkpoint, which holds a large frozen table, every few steps."""

import inputs
import models
import tensorflow as tf
from harness import DATA, FLAGS, Stopwatch

every = 100 if FLAGS.fixed else 10
model = models.classifier(models.MEDIUM)
table = tf.Variable(tf.random.uniform([60_000, 256]), trainable=False)
checkpoint = tf.train.Checkpoint(weights=[weight.value for weight in model.weights], table=table)
manager = tf.train.CheckpointManager(checkpoint, DATA / "checkpoints", max_to_keep=2)

step = models.training_step(model)
stopwatch = Stopwatch(period=every)
for number, (images, labels) in enumerate(inputs.constant_if_asked(inputs.in_memory(8).repeat())):
    if number % every == 0:
        manager.save()
    step(images, labels)
    stopwatch.tick()
