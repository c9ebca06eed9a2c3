"""Fetches each large batch into NumPy, only to feed it straight back."""

import graph_models
import tensorflow.compat.v1 as tf
from harness import FLAGS, STEPS, Stopwatch

tf.disable_v2_behavior()

SHAPE = [32, 320, 320, 3]
dataset = tf.data.Dataset.range(3).map(lambda _: tf.random_uniform(SHAPE)).cache().repeat()
batch = tf.data.make_one_shot_iterator(dataset.prefetch(2)).get_next()
is_direct = FLAGS.fixed or FLAGS.constant
images = batch if is_direct else tf.placeholder(tf.float32, SHAPE)
train = graph_models.train_op(images[:, :32, :32], tf.zeros([32], tf.int64), graph_models.MEDIUM)

stopwatch = Stopwatch()
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for _ in range(STEPS):
        session.run(train, None if is_direct else {images: session.run(batch)})
        stopwatch.tick()
