"""A large model on data that is in memory."""

import inputs
import models
import tensorflow as tf
from harness import STEPS, Stopwatch

dataset = inputs.in_memory(8).repeat().prefetch(tf.data.AUTOTUNE)

model = models.classifier(models.LARGE)
timer = models.Timer(Stopwatch())
model.fit(
    inputs.constant_if_asked(dataset),
    steps_per_epoch=200,
    epochs=STEPS,
    callbacks=[timer],
    verbose=0,
)
