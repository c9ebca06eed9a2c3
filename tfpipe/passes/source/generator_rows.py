"""Has a generator's rows cross into TensorFlow a batch at a time.

    from_generator(rows), batch(200)  ->  from_generator(200 rows, stacked)

The generator runs as often and in the same order. Where other stages stand between it and the
batch, it runs up to one batch sooner. So the pipeline must then read ahead already, be read to its
end, and have no other state, unless `workers=` declares that its Python is independent.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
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
_MOST_CHUNK_BYTES = 1_000_000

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
    if any(isinstance(s, Interleave) or is_method(s, "unbatch") for s in rest[: rest.index(batch)]):
        return None  # a batch may need only one item
    if (numbers or 0) > _LARGEST_ROW_BYTES or not _may_run_sooner(site):
        return None
    if all(each.shape.is_fully_defined() for each in specs):
        made = python_calls.packed_as(spec, batch_specs(specs))
        rows = _stacked(generator, spec, min(size, _MOST_STACKED), made, None).then(
            Method("unbatch")
        )
    else:
        rows = _boxed(generator, spec, min(size, _MOST_BOXED))
    return Applied(
        rows.then(*rest), "a generator's rows by the batch", buffer_bytes=_MOST_CHUNK_BYTES
    )


def _may_run_sooner(site: Site) -> bool:
    context, later = site.context, joined(stage.effects for stage in site.pipeline.stages[1:])
    later &= ~Effects.OPAQUE if site.settings.workers else later
    is_read_ahead = context.reads_ahead and not context.may_leave_data_unread
    return is_read_ahead and NO_BRANCH.holds(site) and not later.has_state


class _Chunks:
    """Not a generator, which a bad row would end. TensorFlow goes on behind one."""

    def __init__(self, elements: Iterable[Any], spec: Any, size: int, is_batch: bool) -> None:
        """A batch loses the rows ahead of an error. Any other chunk gives them first."""
        self._elements, self._spec, self._size, self._is_batch = (
            iter(elements),
            spec,
            size,
            is_batch,
        )
        self._flattened = python_calls.flattener(spec)
        self._converters = list(map(_converter, datasets.flattened(spec)))
        self._error: Exception | None = None

    def __iter__(self) -> "_Chunks":
        return self

    def __next__(self) -> list[Row]:
        chunk, held = list[Row](), 0
        while not self._error and len(chunk) < self._size and held < _MOST_CHUNK_BYTES:
            try:
                chunk.append(self._row(next(self._elements)))
            except Exception as error:  # or the end
                self._error = error
            else:
                held += 0 if self._is_batch else sum(part.nbytes for part in chunk[-1])
        is_end = isinstance(self._error, StopIteration)
        if self._error and (not chunk or (self._is_batch and not is_end)):
            raised, self._error = self._error, self._error if is_end else None
            raise raised
        return chunk

    def _row(self, element: Any) -> Row:
        """Converted and checked as TensorFlow does it, and copied, since a buffer may be reused."""
        try:
            pairs = zip(self._converters, self._flattened(element), strict=True)
            return [convert(part) for convert, part in pairs]
        except (TypeError, ValueError) as error:
            said = f"`generator` yielded an element that did not match {self._spec}: {error}"
            raise TypeError(said) from error


def _converter(spec: tf.TensorSpec) -> Callable[[Any], Any]:
    dtype, is_text, fitting = spec.dtype.as_numpy_dtype, spec.dtype == tf.string, set[object]()

    def converted(value: Any) -> Any:
        array = python_calls.as_text_array(value) if is_text else np.asarray(value).astype(dtype)
        if array.shape not in fitting:
            spec.shape.assert_is_compatible_with(array.shape)
            fitting.add(array.shape)
        return array

    return converted


def _stacked(generator: Generator, spec: Any, size: int, made: Any, drops: bool | None) -> Pipeline:
    """`drops` is the batch's `drop_remainder`, or None if the rows are to be parted again."""

    def stacked(chunk: list[Row]) -> Any:
        return python_calls.packed_as(spec, list(map(_stack, zip(*chunk, strict=True))))

    def batches(*arguments: Any) -> Iterator[Any]:
        chunks = _Chunks(generator.function(*arguments), spec, size, drops is not None)
        return map(stacked, filter(lambda chunk: len(chunk) == size or not drops, chunks))

    return read(
        tf.data.Dataset.from_generator(batches, args=generator.arguments, output_signature=made)
    )


def _stack(column: Sequence[Any]) -> Any:
    if len(shapes := {each.shape for each in column}) > 1:
        raise ValueError(f"Cannot batch tensors with different shapes: {sorted(shapes)[:2]}")
    return np.stack(column) if column[0].dtype == object else np.array(column)


def _boxed(generator: Generator, spec: Any, size: int) -> Pipeline:
    """Rows of different shapes cross side by side."""
    specs, count = datasets.flattened(spec), tf.TensorSpec([], tf.int32)

    nothing = [np.zeros(0, each.dtype.as_numpy_dtype) for each in specs]

    def filled(chunk: list[Row]) -> tuple[Any, ...]:
        return len(chunk), *(part for row in chunk for part in row), *nothing * (size - len(chunk))

    def side_by_side(*arguments: Any) -> Iterator[Any]:
        return map(filled, _Chunks(generator.function(*arguments), spec, size, False))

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
