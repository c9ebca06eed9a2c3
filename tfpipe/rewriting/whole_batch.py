"""A map body for a whole batch: the draws and the parsing as a few large ops, and one kernel."""

from collections.abc import Sequence

import tensorflow as tf

from tfpipe.kernels import batches, fuse, worth
from tfpipe.kernels.call import Kernel
from tfpipe.kernels.fields import Unsupported
from tfpipe.kernels.survey import Survey
from tfpipe.pipeline import batched, surgery, vectorize
from tfpipe.pipeline.body import Body, batch_specs, specs_of


def compiled(
    body: Body,
    specs: Sequence[tf.TensorSpec],
    output_spec: object,
    may_round: bool,
    report: fuse.Report,
) -> Body | None:
    """None unless all the work on images has rules. The shapes of its inputs must be proven."""
    body = surgery.with_calls_opened(body)
    survey = Survey(body.ops, may_round, dict, draws_too=True)
    wanted = surgery.unique(
        [t for t in body.outputs if t.op in survey.nodes and batches.can_be_row(t)]
    )
    checks = (op for op in survey.nodes if not op.outputs)
    chosen = survey.behind([*(tensor.op for tensor in wanted), *checks], lambda need: False)
    ops, made = [op for op in body.ops if op in chosen], {tensor.ref() for tensor in wanted}
    if not wanted or not worth.may_gain(ops):
        return None
    try:
        kernel = Kernel(ops, wanted, is_batched=lambda tensor: tensor.op not in body.constants)
    except Unsupported:
        return None
    varying = [tensor for tensor in kernel.arguments if tensor.op not in body.constants]
    # What only an Assert prints is needed too.
    read = (t for op in ops for t in op.inputs if t.op not in chosen and t.op not in body.constants)
    given = surgery.unique([*varying, *read])
    early = surgery.unique([*given, *(t for t in body.outputs if t.ref() not in made)])
    needed = _read_by(early)  # and not the checks that they wait for, which the kernel makes
    if survey.work(needed) or not given or not set(body.ops) <= needed | chosen:
        return None
    each = Body.trace(
        lambda flat: body.replay(needed, zip(body.inputs, flat, strict=True), early),
        body.input_specs,
    )
    head = vectorize.over_batch(each, specs, batch_specs(specs_of(early)), may_round=False)
    if head is None or not all(tensor.shape.is_fully_defined() for tensor in early):
        return None
    tail = Body.trace(
        lambda flat: body.replay(ops, zip(given, flat, strict=True), wanted), specs_of(given)
    )

    def per_batch(flat: list[tf.Tensor]) -> list[tf.Tensor]:
        values = dict(zip((tensor.ref() for tensor in early), head.inline(flat), strict=True))
        fixed = [tensor for tensor in kernel.arguments if tensor.ref() not in values]
        values.update(zip((t.ref() for t in fixed), body.replay([], [], fixed), strict=True))
        _, results = kernel.call(
            lambda tensor: values[tensor.ref()],
            lambda: batched.loop(tail, [values[tensor.ref()] for tensor in given], threads=1),
            count=tf.shape(flat[0])[0],
        )
        values.update(zip((tensor.ref() for tensor in wanted), results, strict=True))
        return [values[tensor.ref()] for tensor in body.outputs]

    report.kernels.append((kernel, kernel.compile()))
    return Body.trace(per_batch, specs, output_spec)


def _read_by(tensors: Sequence[tf.Tensor]) -> set[tf.Operation]:
    found: set[tf.Operation] = set()
    pending = [tensor.op for tensor in tensors]
    while pending:
        if (op := pending.pop()) not in found:
            found.add(op)
            pending += (tensor.op for tensor in op.inputs)
    return found
