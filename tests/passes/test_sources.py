"""The same pipeline, however it is spelled."""

import pytest
import tensorflow as tf

import tfpipe
from tests.datasets import assert_same, elements, plan, png, spoil, write_pictures

Dataset = tf.data.Dataset
HEADER = "n,x,word\n"
ROWS = "".join(f"{n},{n / 8},w{n}\n" for n in range(20))
PLAIN = {
    "plain": HEADER + ROWS,
    "CRLF": (HEADER + ROWS).replace("\n", "\r\n"),
    "no last line end": HEADER + ROWS + "1,2,z",
    "gaps": HEADER + ROWS + ",,\n3,?,?\n 4, 5.5 , a b \n",
    "quotes": HEADER + ROWS + '"1","","a,b"\n2,"?","say ""so"""\n3,4,""\n',
    "only a header": HEADER,
}
ODD = {
    "a line break in quotes": HEADER + '1,2,"a\nb"\n' + ROWS,
    "old line ends": (HEADER + ROWS).replace("\n", "\r"),
    "a stray quote": HEADER + ROWS + '1,2,a"b\n',
    "an empty line": HEADER + ROWS + "\n",
}


def _csv(tmp_path, text, way):
    (path := tmp_path / "table.csv").write_bytes(text.encode())
    if way == "CsvDataset":
        return tf.data.experimental.CsvDataset(
            str(path), [0.5, "-"], header=True, na_value="?", select_cols=[1, 2]
        ).batch(6)
    return tf.data.experimental.make_csv_dataset(
        str(path),
        6,
        ["n", "x", "word"],
        [7, 0.5, "-"],
        "n",
        na_value="?",
        num_epochs=2,
        shuffle_seed=1,
    )


def _outcome(dataset):
    try:
        return elements(dataset)
    except tf.errors.InvalidArgumentError:
        return []


@pytest.mark.parametrize("way", ["CsvDataset", "make_csv_dataset"])
@pytest.mark.parametrize("name", [*PLAIN, *ODD])
def test_a_csv_file_is_read_as_lines_if_each_is_a_record(tmp_path, name, way):
    text = (PLAIN | ODD)[name]
    made = plan(_csv(tmp_path, text, way), 0)
    assert "csv lines" in (made.applied if name in PLAIN else made.refused)
    assert_same(_outcome(made.pipeline.build()), _outcome(_csv(tmp_path, text, way)))


def test_files_read_through_an_interleave_are_cached(tmp_path):
    paths = write_pictures(tmp_path)
    files = Dataset.from_tensor_slices(paths).interleave(
        lambda p: Dataset.from_tensors(tf.io.read_file(p)), 3, 2, 2
    )
    dataset = files.map(lambda data: tf.io.decode_png(data, 3)).batch(5)
    expected, optimized = elements(dataset), tfpipe.optimize(dataset)
    assert optimized.cardinality() == tf.data.UNKNOWN_CARDINALITY
    assert_same(elements(optimized), expected)
    spoil(paths)
    assert_same(elements(optimized), expected)


def _decode(path):
    return tf.io.decode_png(tf.io.read_file(path), 3)


def test_behind_python_a_file_is_cached_by_what_it_holds(tmp_path):
    path, numbers = tmp_path / "again.png", iter([0, 1, 0, 2])

    def names():
        path.write_bytes(png(next(numbers)))
        yield str(path)

    dataset = Dataset.from_generator(names, output_signature=tf.TensorSpec([], tf.string)).map(
        _decode
    )
    assert "cache by key" in plan(dataset).applied
    optimized = tfpipe.optimize(dataset)
    for number in (0, 1, 0, 2):
        assert_same(elements(optimized), [[tf.io.decode_png(png(number)).numpy()]])


def test_the_work_ahead_of_a_users_cache_is_optimized_and_not_cached_twice(tmp_path):
    files = Dataset.from_tensor_slices(write_pictures(tmp_path))
    dataset = files.map(_decode).cache().batch(5)
    assert "parallel map" in (applied := plan(dataset).applied) and "cache" not in applied
    assert_same(elements(tfpipe.optimize(dataset)), elements(dataset))


def test_a_cache_that_has_frozen_a_shuffle_is_kept(tmp_path):
    dataset = Dataset.from_tensor_slices(write_pictures(tmp_path)).shuffle(12).map(_decode).cache()
    frozen = elements(dataset)
    assert_same(elements(tfpipe.optimize(dataset)), frozen)


def test_where_nothing_helps_the_line_says_what_holds_it_back(caplog):
    def slow(n):
        return tf.py_function(lambda n: n, [n], tf.int64)

    tfpipe.optimize(Dataset.range(9).map(slow))
    line = f"{__file__}:{slow.__code__.co_firstlineno + 1}"
    assert f"it waits for Python, which runs on one thread: EagerPyFunc at {line}" in caplog.text


@pytest.mark.parametrize("load", [_decode, tf.identity])
def test_a_split_of_a_cache_that_was_filled_in_any_order_is_kept(tmp_path, load):
    files = Dataset.from_tensor_slices(write_pictures(tmp_path))
    cached = files.map(load, 8, deterministic=False).cache()
    for dataset in (cached.batch(5), cached.skip(4).batch(5)):
        assert plan(dataset).pipeline.source is cached


def test_a_full_cache_whose_files_are_gone(tmp_path):
    cached = Dataset.from_tensor_slices(paths := write_pictures(tmp_path)).map(_decode).cache()
    expected = elements(cached.batch(5))
    spoil(paths)
    assert_same(elements(tfpipe.optimize(cached.batch(5))), expected)
