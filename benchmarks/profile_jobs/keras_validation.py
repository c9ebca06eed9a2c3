"""Validates on a large set after each short epoch."""

import inputs
import models
from harness import FLAGS, STEPS, Stopwatch

EPOCH = 20
every = 10 if FLAGS.fixed else 1
dataset = inputs.in_memory(8).repeat()
validation = inputs.in_memory(8).repeat(12)

model = models.classifier(models.MEDIUM)
timer = models.Timer(Stopwatch(warm_up=every * EPOCH + 1, period=every * EPOCH))
model.fit(
    inputs.constant_if_asked(dataset),
    steps_per_epoch=EPOCH,
    epochs=STEPS,
    validation_data=validation,
    validation_freq=every,
    callbacks=[timer],
    verbose=0,
)
