"""Choices between tensors. Between two moves of one tensor, only the place is chosen."""

from collections.abc import Callable, Iterator

import tensorflow as tf

from tfpipe._tf import graphs
from tfpipe.kernels import expr
from tfpipe.kernels.expr import ONE, Expr, select
from tfpipe.kernels.fields import Field, Index, Unsupported
from tfpipe.kernels.rules.rule import Node, Reader, rule

Move = Callable[[Index], Index]


def _sources(field: Field) -> Iterator[tuple[Field, Move]]:
    yield field, lambda index: index
    if field.origin is not None:
        nearest, step = field.origin
        for source, move in _sources(nearest):
            yield source, _composed(nearest, step, move)


def _composed(between: Field, first: Move, second: Move) -> Move:
    return lambda index: second(between.unstretched(first(index)))


def _either(condition: Callable[[Index], Expr], a: Field, b: Field, shape: Index) -> Field | None:
    """Without working out both."""
    of_b = dict(_sources(b))
    source, to_a = next(((s, move) for s, move in _sources(a) if s in of_b), (None, None))
    if source is None or to_a is None:
        return None

    def place(index: Index) -> Index:
        pairs = zip(to_a(a.unstretched(index)), of_b[source](b.unstretched(index)), strict=True)
        return tuple(select(condition(index), *pair) for pair in pairs)

    return source.moved(shape, place)


@rule("SelectV2", "Select", work=2)
def _select(node: Node, condition: Field, a: Field, b: Field) -> Field:
    if node.op.type == "Select":  # the older op chooses whole rows, and broadcasts nothing else
        given, extra = condition, (ONE,) * (a.rank - condition.rank)
        if a.rank != b.rank or given.rank not in (0, 1, a.rank):
            raise Unsupported("its inputs differ in rank")
        pairs = [*zip(a.shape, b.shape, strict=True), *zip(given.shape, a.shape, strict=False)]
        node.require(*(expr.equal(*pair) for pair in pairs))
        condition = given.moved((*given.shape, *extra), lambda index: index[: given.rank])
    shape, (chooser, *options) = node.broadcast(condition, a, b)
    # With a choice for each channel, each would have to be read by itself.
    is_per_pixel = not condition.rank or condition.shape[-1] is ONE
    found = _either(chooser.at, options[0], options[1], shape) if is_per_pixel else None
    return found or node.each(select, condition, a, b)


@rule("If", "StatelessIf", "Case", "StatelessCase", work=0)
def _branch(node: Node, choice: Field, *operands: Field) -> list[Field]:
    number, branches = choice.scalar(), graphs.called_by(node.op)
    if node.op.type.endswith("If"):
        taken = [number.to(expr.BOOL)]
    else:
        taken = [expr.equal(number, place) for place in range(len(branches) - 1)]
    taken.append(expr.all_of(~each for each in taken))
    results = [_read(node, *pair, operands) for pair in zip(branches, taken, strict=True)]
    found = results[-1]
    for condition, options in zip(taken[-2::-1], results[-2::-1], strict=True):
        found = [_chosen(node, condition, a, b) for a, b in zip(options, found, strict=True)]
    return found


def _read(node: Node, graph: tf.Graph, is_taken: Expr, operands: tuple[Field, ...]) -> list[Field]:
    reader = Reader(None if node.may_guess else {})
    reader.fields.update(zip((own.ref() for own in graph.inputs), operands, strict=True))
    for op in graph.get_operations():
        is_message = op.type == "Const" and op.outputs[0].dtype == tf.string
        if op.type != "Placeholder" and not is_message:
            inner = reader.read(op)
            node.require(*(~is_taken | requirement for requirement in inner.requirements))
            node.work, node.wasted = node.work + inner.work, node.wasted + inner.wasted
            if not inner.is_exact:
                raise Unsupported("its branches are compiled each by itself")
    return [reader.field(output) for output in graph.outputs]


def _chosen(node: Node, condition: Expr, a: Field, b: Field) -> Field:
    if a is b or condition.op == "const":
        return b if condition is expr.FALSE else a
    if a.rank != b.rank:
        raise Unsupported("its branches differ in rank")
    shape = tuple(select(condition, *pair) for pair in zip(a.shape, b.shape, strict=True))
    if found := _either(lambda index: condition, a, b, shape):
        return found
    if a.is_large or b.is_large:
        node.wasted += max(1, abs(a.cost - b.cost))
        if shape != a.shape:
            raise Unsupported("its branches are compiled each by itself")
    return Field(
        a.dtype, shape, lambda i: select(condition, a.at(i), b.at(i)), max(a.cost, b.cost) + 1
    )
