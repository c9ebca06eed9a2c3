"""A model so small that a step is mostly the cost of starting one."""

import inputs
import models
from harness import FLAGS, STEPS, Stopwatch

dataset = inputs.in_memory(8).repeat()

model = models.classifier(4, steps_per_execution=32 if FLAGS.fixed else 1)
timer = models.Timer(Stopwatch())
model.fit(inputs.constant_if_asked(dataset), steps_per_epoch=STEPS, callbacks=[timer], verbose=0)
