"""The stages of tf.data pipelines whose slowest part is known by construction."""

import os
import time

import pytest
import tensorflow as tf

import tfpipe

Dataset = tf.data.Dataset


def napping(seconds):
    def nap(value):
        time.sleep(seconds)
        return value

    return lambda value: tf.numpy_function(nap, [value], value.dtype)


def load(path):
    contents = tf.io.read_file(path)
    if tf.strings.length(contents) > 0:  # AutoGraph rewrites this function
        image = tf.io.decode_jpeg(contents)
    else:
        image = tf.zeros([1, 1, 3], tf.uint8)
    return image


def bottleneck(trace):
    (stage,) = (stage for stage in trace.stages if stage.is_bottleneck)
    return stage


def test_fused_stages_are_shown_as_written(trace_of, jpegs):
    dataset = Dataset.from_tensor_slices(jpegs).shuffle(3).repeat()
    trace = trace_of(dataset.map(load).batch(2).prefetch(1))
    assert [stage.name.partition("(")[0] for stage in trace.stages] == (
        ["from_tensor_slices", "shuffle", "repeat", "map", "batch", "prefetch"]
    )
    stage = bottleneck(trace)
    assert (stage.kind, stage.costliest_op) == ("transform", "DecodeJpeg")
    assert "dataset.map(load)" in stage.place
    assert stage.op_place == "image = tf.io.decode_jpeg(contents)"
    assert trace.stages[0].place is None
    assert trace.files == jpegs
    assert trace.model_ops == 0


def test_a_map_that_reads_more_than_it_decodes_is_a_read(trace_of, tmp_path):
    def load_start(path):
        return tf.io.decode_jpeg(tf.strings.substr(tf.io.read_file(path), 0, 2000))

    (path := tmp_path / "padded.jpg").write_bytes(
        tf.io.encode_jpeg(tf.zeros([8, 8, 3], tf.uint8)).numpy()
    )
    os.truncate(path, 20_000_000)
    stage = bottleneck(trace_of(Dataset.from_tensors(str(path)).repeat().map(load_start)))
    assert (stage.kind, stage.costliest_op) == ("read", "ReadFile")


@pytest.mark.parametrize("slow", [0, 1, 2])
def test_maps_with_the_same_ops_are_told_apart(trace_of, slow):
    dataset = Dataset.range(1000).map(lambda x: x)  # tf.data drops this one
    for at in range(3):
        dataset = dataset.map(napping(0.01 if at == slow else 0))
    trace = trace_of(dataset.batch(2))
    assert bottleneck(trace) is trace.stages[2 + slow]
    assert bottleneck(trace).kind == "python"


def test_a_serial_stage_outweighs_more_work_spread_over_threads(trace_of):
    def inner(number):
        return Dataset.range(1000).map(napping(0.02))

    spread = Dataset.range(8).interleave(inner, cycle_length=8, num_parallel_calls=8)
    options = tf.data.Options()
    options.threading.private_threadpool_size = 12
    dataset = spread.map(napping(0.01)).batch(8).with_options(options)
    _, many, one, _ = trace_of(dataset, steps=5).stages
    assert many.ms_per_step > one.ms_per_step
    assert one.is_bottleneck and not many.is_bottleneck


def test_the_slow_branch_of_a_zip(trace_of):
    quick, slow = (Dataset.range(1000).map(napping(seconds)) for seconds in (0, 0.01))
    trace = trace_of(Dataset.zip(quick, slow).batch(2).prefetch(1))
    assert [stage.depth for stage in trace.stages] == [1, 1, 1, 1, 0, 0, 0]
    assert bottleneck(trace) is trace.stages[3]


def test_work_inside_an_interleave(trace_of, records):
    def decoded(path):
        return tf.data.TFRecordDataset(path).map(lambda record: tf.io.decode_jpeg(record))

    dataset = Dataset.list_files(records).repeat().interleave(decoded, 2, num_parallel_calls=2)
    trace = trace_of(dataset.batch(4))
    stage = bottleneck(trace)
    assert stage.name == "interleave(TFRecordDataset, DecodeJpeg)"
    assert stage.kind == "transform" and "decode_jpeg(record)" in stage.op_place
    assert trace.files == records


def test_a_file_reader(trace_of, records):
    trace = trace_of(tf.data.TFRecordDataset(records).repeat().map(tf.strings.length))
    assert (trace.stages[0].name, trace.stages[0].kind) == ("TFRecordDataset", "read")
    assert trace.stages[0].ms_per_step > 0
    assert trace.files == records


def test_a_sleeping_generator_is_slow_but_uses_no_cpu(trace_of):
    def numbers():
        while True:
            time.sleep(0.03)
            yield 1

    dataset = Dataset.from_generator(numbers, output_signature=tf.TensorSpec([], tf.int32))
    trace = trace_of(dataset.batch(1))
    assert (bottleneck(trace).name, bottleneck(trace).kind) == ("from_generator", "python")
    assert trace.pipeline_s < 0.5 * trace.wait_s


def test_stages_behind_a_copy_to_a_device(trace_of):
    dataset = Dataset.range(1000).map(napping(0.02))
    trace = trace_of(dataset.apply(tf.data.experimental.prefetch_to_device("/cpu:1", 1)), steps=12)
    assert bottleneck(trace) is trace.stages[1]
    assert trace.wait_s > 0.5 * trace.step_s


def test_without_a_source_the_iterators_stand_in(trace_of):
    iterator = iter(Dataset.range(1000).map(napping(0.01)))
    stage = bottleneck(trace_of(None, iterator.get_next))
    assert (stage.name, stage.kind, stage.place) == ("map", "python", None)


def test_an_optimized_pipeline_is_followed_too(trace_of, jpegs):
    dataset = Dataset.from_tensor_slices(jpegs).shuffle(3).repeat().map(load).batch(2)
    stage = bottleneck(trace_of(tfpipe.optimize(dataset, memory_budget=0)))
    assert stage.name.startswith("map(") and stage.costliest_op == "DecodeJpeg"
    assert stage.op_place == "image = tf.io.decode_jpeg(contents)"
