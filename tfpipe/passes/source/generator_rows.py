"""Has a generator's rows cross into TensorFlow a batch at a time.

    from_generator(rows), batch(200)  ->  from_generator(200 rows, stacked)

The generator runs as often and in the same order. Where other stages stand between it and the
batch, it runs up to one batch sooner. So the pipeline must then read ahead already, be read to its
end, and have no other state, unless `workers=` declares that its Python is independent.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import tensorflow as tf

from tfpipe._tf import datasets, python_calls
from tfpipe._tf.python_calls import Generator
from tfpipe.pipeline import boxes
from tfpipe.pipeline.body import Body, batch_specs, static_bytes
from tfpipe.pipeline.effects import Effects, joined
from tfpipe.pipeline.read import read
from tfpipe.pipeline.stages import (
    Inline,
    Interleave,
    Method,
    Pipeline,
    batch_size,
    constant,
    is_method,
)
from tfpipe.rewriting.rewrite import NO_BRANCH, Applied, Outcome, Site, rewrite

_MOST_BOXED, _MOST_STACKED, _LARGEST_ROW_BYTES = 32, 256, 64_000

Row = list[Any]


def _starts_with_one(pipeline: Pipeline) -> bool:
    return any(isinstance(stage, Interleave) and stage.generator for stage in pipeline.stages[:1])


@rewrite(
    "generator rows", "each crossing from Python costs more than a row", looks_for=_starts_with_one
)
def run(site: Site) -> Outcome:
    first, *rest = site.pipeline.stages
    assert isinstance(first, Interleave) and first.generator
    spec, generator = first.element_spec, first.generator
    specs = datasets.flattened(spec)
    batch = next((s for s in rest if isinstance(s, Method) and "batch_size" in s.arguments), None)
    size = batch_size(batch) if batch else None
    if not size or size < 2 or not all(type(each) is tf.TensorSpec for each in specs):
        return None
    assert batch is not None
    if batch is rest[0] and is_method(batch, "batch"):
        if (drops := constant(batch.arguments["drop_remainder"])) is None:
            return None
        batches = _stacked(
            generator, spec, size, site.pipeline.before(2).sketch().element_spec, bool(drops)
        )
        return Applied(batches.then(*rest[1:]), "a generator's rows by the batch")
    numbers = static_bytes(each for each in specs if each.dtype != tf.string)
    if (numbers or 0) > _LARGEST_ROW_BYTES or not _may_run_sooner(site):
        return None
    if all(each.shape.is_fully_defined() for each in specs):
        made = python_calls.packed_as(spec, batch_specs(specs))
        rows = _stacked(generator, spec, min(size, _MOST_STACKED), made, None).then(
            Method("unbatch")
        )
    else:
        rows = _boxed(generator, spec, min(size, _MOST_BOXED))
    return Applied(rows.then(*rest), "a generator's rows by the batch")


def _may_run_sooner(site: Site) -> bool:
    context, later = site.context, joined(stage.effects for stage in site.pipeline.stages[1:])
    later &= ~Effects.OPAQUE if site.settings.workers else later
    is_read_ahead = context.reads_ahead and not context.may_leave_data_unread
    return is_read_ahead and NO_BRANCH.holds(site) and not later.has_state


def _rows(elements: Iterable[Any], spec: Any) -> Iterator[Row]:
    """Converted and checked as TensorFlow does it, and copied, since a buffer may be used again."""
    flattened = python_calls.flattener(spec)
    converters = list(map(_converter, datasets.flattened(spec)))
    for element in elements:
        try:
            row = [
                convert(part) for convert, part in zip(converters, flattened(element), strict=True)
            ]
        except (TypeError, ValueError) as error:
            raise TypeError(
                f"`generator` yielded an element that did not match {spec}: {error}"
            ) from error
        yield row


def _converter(spec: tf.TensorSpec) -> Callable[[Any], Any]:
    dtype, is_text, fitting = spec.dtype.as_numpy_dtype, spec.dtype == tf.string, set[object]()

    def converted(value: Any) -> Any:
        array = python_calls.as_text_array(value) if is_text else np.asarray(value).astype(dtype)
        if array.shape not in fitting:
            spec.shape.assert_is_compatible_with(array.shape)
            fitting.add(array.shape)
        return array

    return converted


def _chunks(rows: Iterator[Row], size: int, keeps_rows: bool) -> Iterator[list[Row]]:
    """With `keeps_rows`, those ahead of an error are given before it is raised."""
    while True:
        chunk: list[Row] = []
        try:
            chunk.extend(islice(rows, size))
        except Exception:
            if chunk and keeps_rows:
                yield chunk
            raise
        if chunk:
            yield chunk
        if len(chunk) < size:
            return


def _stacked(generator: Generator, spec: Any, size: int, made: Any, drops: bool | None) -> Pipeline:
    """`drops` is the batch's `drop_remainder`, or None if the rows are to be parted again."""

    def batches(*arguments: Any) -> Iterator[Any]:
        for chunk in _chunks(_rows(generator.function(*arguments), spec), size, drops is None):
            if len(chunk) == size or not drops:
                yield python_calls.packed_as(spec, list(map(_stack, zip(*chunk, strict=True))))

    return read(
        tf.data.Dataset.from_generator(batches, args=generator.arguments, output_signature=made)
    )


def _stack(column: Sequence[Any]) -> Any:
    if len(shapes := {each.shape for each in column}) > 1:
        raise ValueError(f"Cannot batch tensors with different shapes: {sorted(shapes)[:2]}")
    return np.stack(column) if column[0].dtype == object else np.array(column)


def _boxed(generator: Generator, spec: Any, size: int) -> Pipeline:
    """Rows of different shapes cross side by side. The last fills up a short chunk."""
    specs, count = datasets.flattened(spec), tf.TensorSpec([], tf.int32)

    def side_by_side(*arguments: Any) -> Iterator[Any]:
        for chunk in _chunks(_rows(generator.function(*arguments), spec), size, True):
            filled = chunk + chunk[-1:] * (size - len(chunk))
            yield len(chunk), *(part for row in filled for part in row)

    made = count, *[tf.TensorSpec(None, each.dtype) for each in specs] * size
    source = tf.data.Dataset.from_generator(
        side_by_side, args=generator.arguments, output_signature=made
    )
    return read(source).then(
        Inline(Body.trace(lambda flat: [boxes.first_of(flat[1:], len(specs), flat[0])], made)),
        Method("unbatch"),
        Inline(
            Body.trace(
                lambda flat: boxes.unboxed(flat[0], specs), [tf.TensorSpec([], tf.variant)], spec
            )
        ),
    )
