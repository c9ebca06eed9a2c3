"""Reads small shards one after another, from storage that is slow to open them."""

import inputs
import models
import tensorflow as tf
from harness import STEPS, Stopwatch, files

dataset = tf.data.TFRecordDataset(files("slow/half_batches")).batch(32).map(inputs.decode_raw)
dataset = inputs.optimized_if_fixed(dataset.repeat().prefetch(2))

model = models.classifier(models.SMALL)
timer = models.Timer(Stopwatch(warm_up=64))
model.fit(inputs.constant_if_asked(dataset), steps_per_epoch=STEPS, callbacks=[timer], verbose=0)
