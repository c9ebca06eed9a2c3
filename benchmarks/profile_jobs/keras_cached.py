"""The first epoch waits for decoding. Every later one reads from the cache."""

import inputs
import models
import tensorflow as tf
from harness import STEPS, Stopwatch, files

dataset = tf.data.TFRecordDataset(files("photos") * 2).map(inputs.decode_photo)
dataset = dataset.batch(32).cache().prefetch(tf.data.AUTOTUNE)

model = models.classifier(models.LARGE)
timer = models.Timer(Stopwatch(warm_up=70, period=64))
model.fit(inputs.constant_if_asked(dataset), epochs=STEPS, callbacks=[timer], verbose=0)
