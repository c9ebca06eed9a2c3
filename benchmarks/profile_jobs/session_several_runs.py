"""Two models take turns, as in a GAN, so a step holds several runs."""

import graph_models
import inputs
import tensorflow.compat.v1 as tf
from harness import STEPS, Stopwatch

tf.disable_v2_behavior()

iterator = tf.data.make_one_shot_iterator(inputs.in_memory(8).repeat().prefetch(2))
images, labels = iterator.get_next()
train_critic = graph_models.train_op(images, labels, graph_models.LARGE)
train_student = graph_models.train_op(images, labels, graph_models.MEDIUM)
count = tf.train.get_or_create_global_step().assign_add(1)

stopwatch = Stopwatch()
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for _ in range(STEPS):
        session.run(train_critic)
        session.run(train_student)
        session.run(count)
        stopwatch.tick()
