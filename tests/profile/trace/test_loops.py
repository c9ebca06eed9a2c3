"""Waits and the model's ops, in each kind of loop."""

import time

import keras
import numpy as np
import pytest
import tensorflow as tf

v1 = tf.compat.v1


def nap(value):
    time.sleep(0.02)
    return value


def slow_rows():
    def slowly(row):
        return tf.ensure_shape(tf.numpy_function(nap, [row], tf.float32), row.shape)

    return tf.data.Dataset.from_tensors(tf.ones([4, 8])).repeat().map(slowly)


def bottleneck(trace):
    (stage,) = (stage for stage in trace.stages if stage.is_bottleneck)
    return stage


@pytest.mark.parametrize("each", [1, 4])
def test_keras(start, each):
    dataset = slow_rows().map(lambda row: (row, row))

    class Tracing(keras.callbacks.Callback):
        tracer = None

        def on_train_batch_end(self, batch, logs=None):
            if self.tracer:
                self.tracer.next_step()
            elif batch >= 8:
                self.tracer = start(dataset)

    model = keras.Sequential([keras.Input([8]), keras.layers.Dense(8)])
    model.compile("sgd", "mse", steps_per_execution=each)
    tracing = Tracing()
    tracing.async_safe = False
    model.fit(dataset, steps_per_epoch=32, callbacks=[tracing], verbose=0, shuffle=False)
    trace = tracing.tracer.finish()
    assert 0.5 * trace.step_s < trace.wait_s <= trace.step_s
    assert bottleneck(trace).kind == "python"
    assert trace.model_devices == {"CPU:0": 1.0}
    assert "PyFunc" not in trace.costliest_model_op


@pytest.mark.parametrize("kind", ["arrays", "generator", "PyDataset"])
def test_the_datasets_that_keras_makes(trace_of, kind):
    from keras.src.trainers.data_adapters import get_data_adapter

    rows = np.ones((400, 8), np.float32)

    class Batches(keras.utils.PyDataset):
        def __len__(self):
            return 50

        def __getitem__(self, index):
            return nap((rows, rows))

    adapter = {
        "arrays": lambda: get_data_adapter(rows, rows, batch_size=4, shuffle=True),
        "generator": lambda: get_data_adapter(nap((rows, rows)) for _ in range(50)),
        "PyDataset": lambda: get_data_adapter(Batches()),
    }[kind]()
    stage = bottleneck(trace_of(adapter.get_tf_dataset()))
    assert (stage.kind == "python") == (kind != "arrays")


def test_validation_between_steps_is_left_out(start):
    training, validation = iter(quick := tf.data.Dataset.range(100)), iter(slow_rows())
    matrix = tf.ones([200, 200])
    train = tf.function(lambda x: tf.matmul(x, x))
    validate = tf.function(lambda x: tf.linalg.svd(x))
    train(matrix), validate(matrix)
    tracer = start(quick)
    for step in range(6):
        next(training)
        with tracer.training_call():
            train(matrix)
        if step == 3:
            for _ in range(20):
                next(validation), validate(matrix)
        tracer.next_step()
    trace = tracer.finish()
    assert trace.wait_s < 0.1 * trace.step_s
    assert trace.costliest_model_op == "MatMul"
    assert [stage.name for stage in trace.stages] == ["range"]


def test_plain_eager_ops_are_the_model(trace_of):
    iterator, matrix = iter(dataset := slow_rows()), tf.ones([300, 300])
    trace = trace_of(dataset, lambda: (next(iterator), tf.matmul(matrix, matrix)))
    assert trace.costliest_model_op == "MatMul"
    assert trace.wait_s > 0 and trace.model_s + trace.wait_s <= trace.step_s


def test_a_compiled_model(trace_of):
    train, matrix = tf.function(lambda x: x @ x, jit_compile=True), tf.ones([300, 300])
    assert trace_of(None, lambda: train(matrix).numpy()).model_s > 0


def session_trace(start, source, loss, feeds=None):
    with v1.Session() as session:
        session.run(v1.local_variables_initializer())
        coordinator = tf.train.Coordinator()
        threads = v1.train.start_queue_runners(session, coordinator)
        try:
            for _ in range(4):
                session.run(loss, feeds)
            tracer = start(source)
            for _ in range(8):
                with tracer.training_call(), tracer.around_run():
                    session.run(loss, feeds)
                tracer.next_step()
            return tracer.finish()
        finally:
            coordinator.request_stop()
            coordinator.join(threads)


def test_a_starved_queue(start, records):
    with tf.Graph().as_default():
        names = v1.train.string_input_producer(
            v1.identity(v1.train.match_filenames_once(records[0]))
        )
        _, record = v1.TFRecordReader().read(names)
        image = tf.ensure_shape(tf.io.decode_jpeg(record), [500, 500, 3])[:8, :8]
        batch = v1.train.batch([image], 4, capacity=4)
        trace = session_trace(start, [batch.op], tf.reduce_sum(tf.cast(batch, tf.float32)))
    assert [stage.kind for stage in trace.stages] == ["other", "read", "transform", "other"]
    assert "TFRecordReader()" in trace.stages[1].place and trace.stages[1].ms_per_step > 0
    assert "decode_jpeg" in bottleneck(trace).op_place
    assert 0.5 * trace.step_s < trace.wait_s <= trace.step_s
    assert trace.costliest_model_op != "DecodeJpeg"
    assert trace.files == records


def test_a_reader_that_waits_for_names_is_not_the_bottleneck(start, jpegs):
    with tf.Graph().as_default():
        name = tf.ensure_shape(tf.numpy_function(nap, [jpegs[0]], tf.string), [])
        names = tf.queue.FIFOQueue(1, tf.string)
        v1.train.add_queue_runner(v1.train.QueueRunner(names, [names.enqueue(name)]))
        _, contents = v1.WholeFileReader().read(names)
        batch = v1.train.batch([contents], 2, capacity=2)
        trace = session_trace(start, [batch.op], tf.strings.length(batch))
    assert bottleneck(trace).kind == "python"


def test_a_session_on_a_dataset(start):
    with tf.Graph().as_default():
        dataset = slow_rows().batch(1)
        rows = v1.data.make_one_shot_iterator(dataset).get_next()
        trace = session_trace(start, dataset, tf.reduce_sum(rows))
    assert 0.5 * trace.step_s < trace.wait_s <= trace.step_s
    assert bottleneck(trace).kind == "python"
    assert trace.stages[-1].place == "dataset = slow_rows().batch(1)"


def test_converting_a_feed_comes_before_the_first_op(start):
    with tf.Graph().as_default():
        fed = v1.placeholder(tf.float32)
        trace = session_trace(start, [], fed[0, 0], {fed: np.ones([400, 400]).tolist()})
    assert 0.5 * trace.step_s < trace.feed_s <= trace.step_s
    assert (trace.stages, trace.wait_s) == ([], 0)
