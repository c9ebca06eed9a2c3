"""One reader fills the queue, from storage that is slow to open its shards."""

import graph_models
import tensorflow.compat.v1 as tf
from harness import STEPS, Stopwatch, files

tf.disable_v2_behavior()

filenames = tf.train.string_input_producer(files("slow/half_batches"))
_, record = tf.TFRecordReader().read(filenames)
values = tf.decode_raw(record, tf.uint8)
image = tf.reshape(tf.cast(values[1:], tf.float32) / 255.0, [32, 32, 3])
label = tf.cast(values[0], tf.int64)
images, labels = tf.train.batch([image, label], batch_size=32, capacity=128)
train = graph_models.train_op(images, labels, graph_models.SMALL)

stopwatch = Stopwatch(warm_up=64)
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    tf.train.start_queue_runners(session)
    for _ in range(STEPS):
        session.run(train)
        stopwatch.tick()
