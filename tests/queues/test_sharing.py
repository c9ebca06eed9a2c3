"""Lifts that follow each other or draw on one stream, and what else uses their queues."""

import tempfile
from unittest import mock

import pytest
import tensorflow.compat.v1 as tf

import tfpipe
from tests.queues import running
from tests.queues.parts import COUNT, RECORDS, decoded, example, names, number, parsed
from tests.queues.running import draw, same_examples, same_order, started, warnings


def slim():
    import tf_slim

    return tf_slim


def provider(readers):
    decoders = slim().tfexample_decoder
    decoder = decoders.TFExampleDecoder(
        {
            "id": tf.FixedLenFeature([], tf.int64),
            "png": tf.FixedLenFeature([], tf.string),
            "format": tf.FixedLenFeature([], tf.string, "png"),
        },
        {"id": decoders.Tensor("id"), "image": decoders.Image("png", "format", [4, 6, 3])},
    )
    dataset = slim().dataset.Dataset(RECORDS, tf.TFRecordReader, decoder, COUNT, {})
    return slim().dataset_data_provider.DatasetDataProvider(
        dataset, readers, num_epochs=2, common_queue_capacity=20, common_queue_min=5
    )


# tf_slim 1.1.0 looks for these in a module that no longer has them.
@mock.patch.multiple(
    "tensorflow.python.ops.control_flow_ops", case=tf.case, cond=tf.cond, create=True
)
def test_slim_from_provider_to_towers(tf1):
    def build(lift):
        batch = lift(tf.train.batch(lift(provider(readers=3).get(["id", "image"])), 1))
        queue = slim().prefetch_queue.prefetch_queue(batch)
        towers = [lift(queue.dequeue()) for _ in range(2)]
        return [tf.concat(column, 0) for column in zip(*towers, strict=True)]

    same_examples(build)
    (done,) = (text.split(";")[0] for _, text in running.messages)  # optimized once
    assert "cache" in done, done


def test_a_batcher_after_next_batch(tf1):
    pairs = tf.data.Dataset.range(9).map(lambda n: (n, tf.sparse.from_dense([n + 1, 0])))
    n, sparse = tfpipe.next_batch(pairs)
    drawn = draw(tfpipe.lift(tf.train.batch([n, tf.sparse.to_dense(sparse)], 3)))
    assert not drawn.threads and drawn.examples == [(n, [n + 1, 0]) for n in range(9)]


def test_twin_batchers_get_different_batches(tf1):
    def build(lift):
        pair = example()
        return [tf.concat([lift(tf.train.batch(pair, 1))[0] for _ in range(2)], 0)]

    drawn = draw(build(tfpipe.lift))
    assert not drawn.threads and sorted(drawn.examples) == sorted([(n,) for n in range(COUNT)] * 2)


def test_different_batchers_on_one_stream_go_back_to_queues(tf1):
    n = number(12, epochs=1)
    first = tfpipe.lift(tf.train.batch([n], 1, capacity=20))
    second = tfpipe.lift(tf.train.batch([n + 0], 1, capacity=20))
    (warning,) = warnings()
    assert warning.startswith("tfpipe: not lifted:") and warning.count("test_sharing.py:") == 2
    seen = []
    with started() as session:
        for batch in (first, second):
            with pytest.raises(tf.errors.OutOfRangeError):
                while True:
                    seen += list(session.run(batch))
    assert sorted(seen) == list(range(12))


def test_a_started_lift_cannot_be_taken_back(tf1):
    n = number()
    draw(tfpipe.lift(tf.train.batch([n + 1], 2)))
    with pytest.raises(RuntimeError, match="has been started"):
        tfpipe.lift(tf.train.batch([n + 2], 2))


def test_an_unlifted_runner_on_a_lifted_stream_is_an_error(tf1):
    n = number() + 1
    tfpipe.lift(tf.train.batch([n], 2))
    with pytest.raises(RuntimeError, match=r"test_sharing.py:\d+ still needs its queues"):
        draw(tf.train.batch([n], 3))


def test_a_variable_assigned_later_is_an_error(tf1):
    weights = tf.Variable([1, 2], trainable=False, collections=[tf.GraphKeys.LOCAL_VARIABLES])
    batch = tfpipe.lift(tf.train.batch([weights * number()], 2))
    weights.assign_add([1, 1])
    with pytest.raises(RuntimeError, match="changes what it reads"):
        draw(batch)


def test_single_examples_and_summaries_still_run(tf1):
    id_, image = example()
    tf.summary.image("input", image[None])
    raw = tf.train.batch([id_], 4)
    tf.summary.scalar("first", raw[0])
    batch = tfpipe.lift(raw)
    with started() as session:
        assert [session.run(id_) for _ in range(2)] == [0, 1]
        assert session.run(batch).tolist() == [0, 1, 2, 3]
        ids, text = session.run([batch, tf.summary.merge_all()])
    values = {value.tag: value.simple_value for value in tf.Summary.FromString(text).value}
    assert values == {"input/image/0": 0, "first": ids[0]}, values


def test_a_stray_dequeue_fails_clearly_and_closing_does_not(tf1):
    queue = names()
    tfpipe.lift(tf.train.batch(example(queue), 4))
    with started() as session:
        session.run(queue.close(cancel_pending_enqueues=True))
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"test_sharing.py:\d+ was lifted"):
            session.run(queue.dequeue())


def test_asking_for_a_size_later_brings_the_queues_back(tf1):
    queue = tf.train.range_input_producer(4, 1, shuffle=False)
    batch = tfpipe.lift(tf.train.batch([queue.dequeue() + 1], 2))
    queue.size()
    assert "asks for the size" in warnings()[0]
    drawn = draw(batch)
    assert drawn.threads and drawn.batches == [[[1, 2]], [[3, 4]]]


def test_a_batcher_over_a_lifted_read(tf1):
    def build(lift):
        key, record = lift(tf.TFRecordReader().read(names()))
        return lift(tf.train.batch([key, tf.strings.length(record)], 4))

    same_order(build)


def test_no_start_is_needed_for_plain_files(tf1):
    batch = tfpipe.lift(tf.train.batch(decoded(parsed()), 4))
    with tf.Session() as session:
        assert session.run(batch)[0].tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("loop", ["monitored", "supervisor", "slim"])
def test_training_loops_restore_a_checkpoint_of_the_original(tf1, loop):
    def model(lift):
        tf.reset_default_graph()
        ids, _ = lift(tf.train.batch(example(names(epochs=9)), 4))
        weight = tf.Variable(1.0)
        loss = tf.reduce_mean(weight * tf.to_float(ids))
        tf.train.get_or_create_global_step()
        return weight, slim().learning.create_train_op(loss, tf.train.GradientDescentOptimizer(1))

    with tempfile.TemporaryDirectory() as logs:
        weight, step = model(lambda tensors: tensors)
        with started() as session:
            session.run(step)
            tf.train.Saver().save(session, f"{logs}/original")
        weight, step = model(tfpipe.lift)
        if loop == "slim":
            slim().learning.train(step, logs, number_of_steps=2, save_summaries_secs=0)
        elif loop == "monitored":
            with tf.train.MonitoredTrainingSession(checkpoint_dir=logs) as session:
                session.run(step)
        else:
            supervisor = tf.train.Supervisor(logdir=logs, summary_op=None, save_model_secs=0)
            with supervisor.managed_session() as session:
                session.run(step)
                supervisor.saver.save(session, f"{logs}/lifted")
        assert tf.train.load_variable(logs, weight.op.name) == 1 - 2 * 1.5


def test_a_lift_under_a_gpu_scope_keeps_its_work_on_the_cpu(tf1):
    def build(lift):
        batch = tf.train.batch(example(), 4)
        with tf.device("/gpu:0"):
            return lift(batch)

    same_order(build)
