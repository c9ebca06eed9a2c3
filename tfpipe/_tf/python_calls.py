"""The Python behind `py_function`, `numpy_function` and `from_generator`, and their conversions."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow.python.data.util import nest
from tensorflow.python.eager import context
from tensorflow.python.ops import script_ops

OP_TYPES = {"PyFunc", "PyFuncStateless", "EagerPyFunc"}


class Generator(NamedTuple):
    function: Callable[..., Any]
    arguments: tuple[tf.Tensor, ...]


def generator_of(flat_map: Any) -> Generator | None:
    """If `from_generator` made that stage."""
    made = flat_map._map_func._func
    if getattr(made, "__qualname__", "") != "_from_generator.<locals>.flat_map_fn":
        return None
    held = inspect.getclosurevars(inspect.getclosurevars(made).nonlocals["get_iterator_id_fn"])
    return Generator(held.nonlocals["generator_state"]._generator, held.nonlocals["args"])


def function_of(op: tf.Operation) -> Callable[..., Any] | None:
    found = script_ops._py_funcs.get(op.get_attr("token").decode())
    return found._func if isinstance(found, script_ops.EagerFunc) else found  # type: ignore[no-any-return]


def call_eagerly(function: Callable[..., Any], arrays: Sequence[Any], types: Sequence[str]) -> Any:
    """Its tensors come back as arrays. Unlike an array, a tensor of another type is an error."""

    def plain(value: Any, dtype: str) -> Any:
        if isinstance(value, tf.Variable):
            raise RuntimeError("a py_function cannot return a variable; return its read_value()")
        return tf.convert_to_tensor(value, dtype).numpy() if isinstance(value, tf.Tensor) else value

    with context.eager_mode(), tf.device("/device:CPU:0"):
        result = function(*map(tf.convert_to_tensor, arrays))
        return list(map(plain, result if isinstance(result, tuple | list) else [result], types))


def results_of(op: tf.Operation) -> Callable[[Any], list[Any]]:
    """From what its function returns to its outputs, as strictly as the op converts them."""
    types, is_eager = [tensor.dtype for tensor in op.outputs], op.type == "EagerPyFunc"
    wanted = [np.dtype(dtype.as_numpy_dtype) for dtype in types]

    def converted(place: int, value: Any) -> Any:
        if type(value) is np.ndarray and value.dtype == wanted[place]:
            return value
        if is_eager:
            with context.eager_mode(), tf.device("/device:CPU:0"):
                value = tf.convert_to_tensor(value, types[place]).numpy()
        array = script_ops.FuncRegistry._convert(value)
        if array.dtype != wanted[place] and not (
            types[place] == tf.string and array.dtype.kind == "S"
        ):
            raise TypeError(
                f"its result {place} is {array.dtype}, and Tout says {types[place].name}"
            )
        return array

    def results(returned: Any) -> list[Any]:
        parts = returned if isinstance(returned, tuple | list) else [returned]
        if len(parts) < len(types) or (len(parts) > len(types) and not is_eager):
            raise TypeError(f"it returns {len(parts)} values, and Tout lists {len(types)}")
        return [converted(place, parts[place]) for place in range(len(types))]

    return results


def as_text_array(value: Any) -> Any:
    return np.array(script_ops.FuncRegistry._convert(value, dtype=np.object_))


def flattener(spec: Any) -> Callable[[Any], Sequence[Any]]:
    """As `from_generator` takes an element apart. It is quick for the usual structures."""
    if isinstance(spec, tf.TensorSpec):
        return lambda element: (element,)
    is_flat = all(
        isinstance(part, tf.TensorSpec)
        for part in (spec.values() if isinstance(spec, dict) else spec)
    )
    names = sorted(spec) if is_flat and type(spec) is dict else None

    def flattened(element: Any) -> Sequence[Any]:
        if is_flat and type(element) is type(spec) and len(element) == len(spec):
            if type(element) is tuple:
                return element
            if names and element.keys() == spec.keys():
                return [element[name] for name in names]
        return list(nest.flatten_up_to(spec, element))

    return flattened


def packed_as(spec: Any, flat: Sequence[Any]) -> Any:
    return nest.pack_sequence_as(spec, list(flat))
