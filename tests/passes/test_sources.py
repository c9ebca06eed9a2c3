"""The same pipeline, however it is spelled."""

import pytest
import tensorflow as tf

import tfpipe
from tests.datasets import assert_same, elements, plan, spoil, write_pictures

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
