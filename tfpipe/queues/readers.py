"""Each kind of reader, as the stage that turns file names into records and their keys."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfpipe._tf import graphs
from tfpipe.queues import wiring
from tfpipe.queues.refusal import Refusal

_TFRECORD_FRAME = 16  # bytes of length and checksums around each record
_KEYS_AT_ONCE = 16  # a function call for each key would cost more than the reading


def records(
    paths: tf.data.Dataset, read: tf.Operation, reader_count: int, keyed: bool
) -> tf.data.Dataset:
    """What so many readers like that of `read` deliver between them."""
    reader, size = read.inputs[0].op, wiring.size(read)
    if reader.type in _ONE_PER_FILE:
        value = _ONE_PER_FILE[reader.type]
        pair = graphs.not_autographed(lambda path: (path, value(path)) if keyed else value(path))
        whole = paths.map(pair)
        return whole.batch(1) if size else whole
    if reader.type not in _MANY_PER_FILE:
        raise Refusal(reader, "is a reader that tf.data does not have")

    @graphs.not_autographed
    def of_file(path: tf.Tensor) -> tf.data.Dataset:
        found = _MANY_PER_FILE[reader.type](reader, path, keyed)
        return found.batch(size) if size else found  # read_up_to stops at the end of a file

    return paths.interleave(of_file, cycle_length=reader_count)


def _keyed(
    found: tf.data.Dataset, path: tf.Tensor, start: int, step: Callable[[tf.Tensor], tf.Tensor]
) -> tf.data.Dataset:
    """Pairs each record with its file and position. `step` says how far each record moves that."""

    @graphs.not_autographed
    def with_keys(position: tf.Tensor, chunk: tf.Tensor) -> Any:
        steps = tf.cast(step(chunk), tf.int64)
        positions = position + tf.cumsum(steps, exclusive=True)
        keys = tf.strings.join([path, tf.as_string(positions)], ":")
        return position + tf.reduce_sum(steps), (keys, chunk)

    return found.batch(_KEYS_AT_ONCE).scan(tf.constant(start, tf.int64), with_keys).unbatch()


def _numbered(found: tf.data.Dataset, path: tf.Tensor, start: int) -> tf.data.Dataset:
    return _keyed(found, path, start, lambda chunk: tf.ones(tf.shape(chunk), tf.int64))


def _tfrecords(reader: tf.Operation, path: tf.Tensor, keyed: bool) -> tf.data.Dataset:
    found = tf.data.TFRecordDataset(path, reader.get_attr("compression_type").decode())
    if not keyed:
        return found
    return _keyed(found, path, 0, lambda chunk: tf.strings.length(chunk) + _TFRECORD_FRAME)


def _lines(reader: tf.Operation, path: tf.Tensor, keyed: bool) -> tf.data.Dataset:
    found = tf.data.TextLineDataset(path)
    found = _numbered(found, path, start=1) if keyed else found
    header = reader.get_attr("skip_header_lines")
    return found.skip(header) if header else found


def _fixed_length(reader: tf.Operation, path: tf.Tensor, keyed: bool) -> tf.data.Dataset:
    if reader.get_attr("hop_bytes") not in (0, reader.get_attr("record_bytes")):
        raise Refusal(reader, "has hop_bytes, which no tf.data reader has")
    sizes = (reader.get_attr(f"{part}_bytes") for part in ("record", "header", "footer"))
    compression = reader.get_attr("encoding").decode()
    found = tf.data.FixedLengthRecordDataset(path, *sizes, compression_type=compression)
    return _numbered(found, path, start=0) if keyed else found


_ONE_PER_FILE: dict[str, Callable[[tf.Tensor], tf.Tensor]] = {
    "WholeFileReaderV2": tf.io.read_file,
    "IdentityReaderV2": tf.identity,
}
_MANY_PER_FILE: dict[str, Callable[[tf.Operation, tf.Tensor, bool], tf.data.Dataset]] = {
    "TFRecordReaderV2": _tfrecords,
    "TextLineReaderV2": _lines,
    "FixedLengthRecordReaderV2": _fixed_length,
}
