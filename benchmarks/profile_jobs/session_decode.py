"""Decodes large photographs with tf.data, in a graph."""

import graph_models
import inputs
import tensorflow.compat.v1 as tf
from harness import STEPS, Stopwatch, files

tf.disable_v2_behavior()

dataset = tf.data.TFRecordDataset(files("photos")).map(inputs.decode_photo)
dataset = inputs.optimized_if_fixed(dataset.repeat().batch(32).prefetch(2))
iterator = tf.data.make_initializable_iterator(dataset)
train = graph_models.train_op(*iterator.get_next(), graph_models.SMALL)

stopwatch = Stopwatch(warm_up=64)
with tf.Session() as session:
    session.run([tf.global_variables_initializer(), iterator.initializer])
    for _ in range(STEPS):
        session.run(train)
        stopwatch.tick()
