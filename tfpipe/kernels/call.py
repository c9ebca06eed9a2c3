"""Compiles some ops into a kernel, and adds its call to the graph that is being traced.

    done = kernel(arguments, results)
    results if done else the ops themselves

So whatever a kernel cannot do, from a wrong window to a worker that lacks it, is done as before.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress

import tensorflow as tf

from tfpipe._tf import graphs, starting
from tfpipe.kernels import expr, lengths
from tfpipe.kernels.batches import Row, can_be_result, empty
from tfpipe.kernels.expr import I32, const
from tfpipe.kernels.fields import Buffer, Field, Unsupported
from tfpipe.kernels.native import compiler, op, writer
from tfpipe.kernels.program import Program, Result
from tfpipe.kernels.rules import Reader
from tfpipe.kernels.rules.rule import is_listed
from tfpipe.pipeline.effects import KERNEL_SCOPE

_MOST_NUMBERS = 2.0**30
_OTHER_CHANNELS = [(3, 1), (1, 3), (1,), (None,)]  # after (3,); the last number serves the rest


class Kernel:
    def __init__(
        self,
        ops: Sequence[tf.Operation],
        wanted: Sequence[tf.Tensor],
        rows: Sequence[Row | None] = (),
        is_batched: Callable[[tf.Tensor], bool] | None = None,
        guesses: Sequence[int | None] = (),
    ) -> None:
        """Raises Unsupported.

        With `is_batched`, one call does a whole batch. Such arguments and all the results then
        have a first axis more than the ops know of.
        """
        rows = rows or [None] * len(wanted)
        if not all(map(can_be_result, wanted)):
            raise Unsupported("its result is of an unusual type")
        self._wanted, self._rows, self._reader = wanted, rows, Reader(guesses=guesses)
        nodes = [self._reader.read(each) for each in ops if not _is_argument(each)]
        self.guessed = self._reader.guessed
        self.is_exact = all(node.is_exact for node in nodes)
        self._fields = list(map(self._reader.field, wanted))
        for field in self._fields:
            lengths.arguments_of(field.shape)
        self.arguments = list(self._reader.arguments.values())
        buffers, results = list(self._reader.arguments), []
        for field, row in zip(self._fields, rows, strict=True):
            results.append(_result(field, None if row is None else Buffer(I32)))
            buffers += results[-1].buffers
        requirements = [requirement for node in nodes for requirement in node.requirements]
        batched = [b for b, t in self._reader.arguments.items() if is_batched and is_batched(t)]
        batched += (result.buffer for result in results if is_batched)
        self._source = writer.written(Program(buffers, requirements, results, batched))

    def compile(self) -> Future[str | None]:
        return compiler.compiling(self._source)

    def call(
        self,
        value: Callable[[tf.Tensor], tf.Tensor],
        otherwise: Callable[[], list[tf.Tensor]],
        count: tf.Tensor | None = None,
    ) -> tuple[tf.Operation, list[tf.Tensor]]:
        """For a result that has a row, it gives the whole batch. `count` is a batch's size."""
        with tf.name_scope(KERNEL_SCOPE):
            given, results = list(map(value, self.arguments)), []
            for tensor, field, row in zip(self._wanted, self._fields, self._rows, strict=True):
                if count is not None:
                    results.append(empty([count, *tensor.shape], tensor.dtype))
                else:
                    results.append(
                        row.batch if row else empty(self._shape(field, value), tensor.dtype)
                    )
                given += [results[-1], row.place] if row else results[-1:]
            is_done = op.call(op.ticket_of(self._source), given)
        return graphs.choose_as_call(is_done, lambda: results, lambda: starting.deferred(otherwise))

    def _shape(self, field: Field, value: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
        """A window that is wrong must not be allocated. The kernel then refuses the result."""
        shape = field.shape
        if any(length.op not in ("const", "length") for length in shape):
            is_sane = expr.all_of(length >= 0 for length in shape)
            is_sane &= expr.product(shape, expr.F32) < _MOST_NUMBERS
            shape = tuple(n if n.op == "const" else expr.select(is_sane, n, 0) for n in shape)
        return lengths.as_tensor(shape, lambda buffer: value(self._reader.arguments[buffer]))


def for_any_channels(
    ops: Sequence[tf.Operation], wanted: Sequence[tf.Tensor], rows: Sequence[Row | None]
) -> list[Kernel]:
    """One kernel, or where images do not declare their channels, those to be tried in turn."""
    found = [Kernel(ops, wanted, rows)]
    for guesses in _OTHER_CHANNELS:
        if found[0].guessed >= len(guesses):
            with suppress(Unsupported):
                found.append(Kernel(ops, wanted, rows, guesses=guesses))
    return found


def _is_argument(each: tf.Operation) -> bool:
    """A constant that is too large to be written into the code, or that only an Assert prints."""
    return bool(each.type == "Const" and not is_listed(each.outputs[0]))


def _result(field: Field, row: Buffer | None) -> Result:
    buffer = Buffer(field.dtype)
    declared = [None] * (row is not None) + [length.known for length in field.shape]
    buffer.shape = tuple(
        buffer.length(a) if n is None else const(n) for a, n in enumerate(declared)
    )
    return Result(field, buffer, row)
