"""The pieces that the tests' legacy pipelines are made of."""

import tensorflow.compat.v1 as tf

RECORDS = ["a.rec", "b.rec", "c.rec"]
COUNT = 23
FEATURES = {
    "id": tf.FixedLenFeature([], tf.int64),
    "png": tf.FixedLenFeature([], tf.string),
    "words": tf.VarLenFeature(tf.int64),
}


def names(files=RECORDS, epochs=2, shuffle=False, **more):
    return tf.train.string_input_producer(files, epochs, shuffle, **more)


def parsed(queue=None):
    _, record = tf.TFRecordReader().read(queue or names())
    return tf.parse_single_example(record, FEATURES)


def decoded(features):
    image = tf.image.decode_png(features["png"], 3)
    image.set_shape([4, 6, 3])
    return [features["id"], tf.cast(image, tf.float32) / 255]


def example(queue=None):
    return decoded(parsed(queue))


def number(limit=10, epochs=2, shuffle=False, **more):
    return tf.train.range_input_producer(limit, epochs, shuffle, **more).dequeue()


def run_by_threads(queue, enqueues):
    tf.train.add_queue_runner(tf.train.QueueRunner(queue, enqueues))
    return queue


def bucketed(values, which, sizes, keep=None):
    """Has the graph of `tf.contrib.training.bucket`, which today's TensorFlow lacks."""
    dtypes, shapes = [v.dtype for v in values], [v.shape.as_list() for v in values]
    buckets = [tf.PaddingFIFOQueue(64, dtypes, shapes) for _ in sizes]
    top = tf.PaddingFIFOQueue(8, [tf.int32, *dtypes], [[], *([None, *s] for s in shapes)])

    def deal():
        pairs = enumerate(buckets)
        return tf.group(
            [tf.cond(tf.equal(which, i), lambda q=q: q.enqueue(values), tf.no_op) for i, q in pairs]
        )

    dealing = deal() if keep is None else tf.cond(keep, deal, tf.no_op)
    closing = tf.group([queue.close() for queue in buckets])
    cancelling = tf.group([queue.close(cancel_pending_enqueues=True) for queue in buckets])
    tf.train.add_queue_runner(tf.train.QueueRunner(buckets[0], [dealing], closing, cancelling))
    batches = [queue.dequeue_up_to(size) for queue, size in zip(buckets, sizes, strict=True)]
    run_by_threads(top, [top.enqueue([tf.constant(i), *batch]) for i, batch in enumerate(batches)])
    return top.dequeue()
