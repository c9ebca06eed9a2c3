"""Finds a sample of encoded images, in loose files and in TFRecord files."""

import os
import random
import re
import time
from collections.abc import Iterator, Sequence
from itertools import islice

import tensorflow as tf
from google.protobuf.message import DecodeError

from tfpipe.bench.files import File

_LARGEST_IMAGE_BYTES = 256_000_000
_FORMATS = re.compile(
    rb"(?P<JPEG>\xff\xd8\xff)|(?P<PNG>\x89PNG)|(?P<GIF>GIF8)|(?P<BMP>BM....\0\0\0\0)"
    rb"|(?P<WebP>RIFF....WEBP)",
    re.DOTALL,
)


def format_of(encoded: bytes) -> str | None:
    match = _FORMATS.match(encoded)
    return match.lastgroup if match else None


def candidates(files: Sequence[File], wanted: int, deadline: float) -> Iterator[bytes]:
    """Images from all over `files`, known by their first bytes. They may still be damaged."""
    for file in random.Random(0).sample(list(files), len(files)):
        if time.monotonic() > deadline:
            return
        with open(file.path, "rb") as stream:
            start = stream.read(16)
            if format_of(start) and file.size <= _LARGEST_IMAGE_BYTES:
                yield start + stream.read()
                continue
        yield from _in_records(file.path, start, max(16, wanted // len(files)))


def _in_records(path: str, start: bytes, count: int) -> Iterator[bytes]:
    # A plain TFRecord file starts with a length of 64 bits, whose upper half is zero.
    compressions = {b"\x1f\x8b": "GZIP", b"x\x01": "ZLIB", b"x\x9c": "ZLIB", b"x\xda": "ZLIB"}
    compression = compressions.get(start[:2], "")
    if not compression and start[4:8] != bytes(4):
        return
    try:
        for record in islice(
            tf.data.TFRecordDataset(os.fsencode(path), compression).as_numpy_iterator(), count
        ):
            yield from filter(format_of, _strings(record))
    except (tf.errors.OpError, UnicodeError):  # some other kind of file, or the damaged end of one
        return


def _strings(record: bytes) -> list[bytes]:
    """The record itself, and every string in it. An Example parses as a SequenceExample too."""
    try:
        example = tf.train.SequenceExample.FromString(record)
    except DecodeError:
        return [record]
    features = [*example.context.feature.values()]
    features += (
        f for series in example.feature_lists.feature_list.values() for f in series.feature
    )
    return [record, *(text for feature in features for text in feature.bytes_list.value)]
