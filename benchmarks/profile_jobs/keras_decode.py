"""Decodes large photographs in every epoch, for a small model."""

import inputs
import models
import tensorflow as tf
from harness import STEPS, Stopwatch, files

dataset = tf.data.TFRecordDataset(files("photos")).map(inputs.decode_photo)
dataset = inputs.optimized_if_fixed(dataset.shuffle(64).batch(32).prefetch(2))

model = models.classifier(models.SMALL)
timer = models.Timer(Stopwatch(warm_up=64, period=32))
model.fit(inputs.constant_if_asked(dataset), epochs=STEPS, callbacks=[timer], verbose=0)
