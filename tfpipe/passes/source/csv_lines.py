"""Reads a CSV file as lines, so that a batch of them can be decoded at once.

    make_csv_dataset  ->  TextLineDataset, map(decode_csv), shuffle, batch

It first reads the files, and refuses unless each line is one record. It does nothing where errors
are skipped, for a compressed file, or with `exclude_cols`.
"""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from tfpipe._tf import datasets, sources
from tfpipe.pipeline.body import Body, before_identities
from tfpipe.pipeline.effects import Effects
from tfpipe.pipeline.read import read
from tfpipe.pipeline.stages import Interleave, Map, Pipeline
from tfpipe.rewriting import maps, probe
from tfpipe.rewriting.rewrite import (
    ERRORS_PROPAGATE,
    Applied,
    Outcome,
    Refused,
    Requirement,
    Site,
    rewrite,
)

_MOST_BYTES, _CHUNK_BYTES = 1_000_000_000, 8_000_000
_SETTINGS = "compression buffer header delimiter quotes missing chosen".split()  # noqa: SIM905


@rewrite(
    "csv lines",
    "a batch of lines is decoded at once",
    Requirement(ERRORS_PROPAGATE.holds),
    looks_for=lambda pipeline: True,
)
def run(site: Site) -> Outcome:
    pipeline = _with_a_reader(site.pipeline)
    index, end = pipeline.reader_index, maps.first_batch(pipeline)
    if index is None or end is None or end < index:
        return None
    reader = pipeline.stages[index]
    assert isinstance(reader, Interleave)
    if (found := _settings(reader.body)) is None:
        return None
    settings, defaults = found
    if (files := probe.files(pipeline.before(index))) is None:
        return None
    if sum(files.sizes.values()) * len(files.paths) / len(files.sizes) > _MOST_BYTES:
        return Refused("the files are too large to check for records of several lines")
    if odd := next((p for p in files.paths if not _has_a_record_a_line(p, settings)), None):
        return Refused(
            f"{odd.decode(errors='replace')} has empty lines, or odd quotes or line ends"
        )

    def lines(flat: list[tf.Tensor]) -> list[tf.Tensor]:
        return [datasets.variant(tf.data.TextLineDataset(flat[0]).skip(int(settings["header"])))]

    def decode(flat: list[tf.Tensor]) -> list[tf.Tensor]:
        return list(
            tf.raw_ops.DecodeCSV(
                records=flat[0],
                record_defaults=list(map(tf.constant, defaults)),
                field_delim=settings["delimiter"],
                use_quote_delim=bool(settings["quotes"]),
                na_value=settings["missing"],
                select_cols=list(settings["chosen"]),
            )
        )

    line = tf.TensorSpec([], tf.string)
    reading = replace(
        reader, body=Body.trace(lines, reader.body.input_specs, tf.data.DatasetSpec(line))
    )
    decoding = Map(Body.trace(decode, [line], reader.element_spec))
    rewritten = pipeline.before(index).then(reading, decoding, *pipeline.stages[index + 1 :])
    return Applied(rewritten, "read CSV as lines")


def _with_a_reader(pipeline: Pipeline) -> Pipeline:
    spec = tf.data.DatasetSpec(pipeline.source.element_spec)
    if found := sources.one_by_one(pipeline.source):
        return read(found[0]).then(Interleave(Body(found[1], spec)), *pipeline.stages)
    if tf.executing_eagerly() and (csv := sources.csv_reader(pipeline.source)):
        reader = Body.trace(lambda flat: [csv[1](flat[0])], [tf.TensorSpec([], tf.string)], spec)
        stages = (Interleave(reader), *pipeline.stages)
        return Pipeline(tf.data.Dataset.from_tensor_slices(csv[0]), Effects.NONE, stages)
    return pipeline


def _settings(reader: Body) -> tuple[dict[str, Any], list[Any]] | None:
    """And the default of each column, if the function does nothing but read its file as CSV."""
    op = before_identities(reader.outputs[0]).op
    if op.type != "CSVDatasetV2" or before_identities(op.inputs[0]) is not reader.inputs[0]:
        return None
    *values, excluded = map(tf.get_static_value, op.inputs[1:])
    if excluded is None or len(excluded) or any(value is None for value in values):
        return None
    settings = {name: np.asarray(v).tolist() for name, v in zip(_SETTINGS, values, strict=False)}
    defaults = values[len(_SETTINGS) :]
    return None if settings["compression"] or len(defaults) < 2 else (settings, defaults)


def _has_a_record_a_line(path: bytes, settings: dict[str, Any]) -> bool:
    edge = re.escape(settings["delimiter"]) + rb"\r\n"
    quoted = re.compile(rb'(?<![^%b])"(?:[^"\r\n]|"")*"(?![^%b])' % (edge, edge))
    with tf.io.gfile.GFile(path, "rb") as file:
        if not (chunk := file.read(_CHUNK_BYTES)):
            return False
        while chunk:
            text = (chunk + file.readline() if not chunk.endswith(b"\n") else chunk).replace(
                b"\r\n", b"\n"
            )
            if b"\r" in text or b"\n\n" in text or text.startswith(b"\n"):
                return False
            if settings["quotes"] and b'"' in text and b'"' in quoted.sub(b"", text):
                return False
            chunk = file.read(_CHUNK_BYTES)
    return True
