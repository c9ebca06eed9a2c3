"""Feeds large float64 arrays, which each run must first convert."""

import itertools

import graph_models
import numpy as np
import tensorflow.compat.v1 as tf
from harness import FLAGS, STEPS, Stopwatch

tf.disable_v2_behavior()

arrays = np.random.default_rng(0).random((3, 32, 320, 320, 3))
if FLAGS.fixed or FLAGS.constant:
    room = np.empty(arrays.size + 16, np.float32)
    aligned = room[-room.ctypes.data % 64 // 4 :][: arrays.size]
    aligned[:] = arrays.ravel()
    arrays = aligned.reshape(arrays.shape)
batches = itertools.cycle(arrays)
images = tf.placeholder(tf.float32, [32, 320, 320, 3])
train = graph_models.train_op(images[:, :32, :32], tf.zeros([32], tf.int64), graph_models.MEDIUM)

stopwatch = Stopwatch()
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for _ in range(STEPS):
        session.run(train, {images: next(batches)})
        stopwatch.tick()
