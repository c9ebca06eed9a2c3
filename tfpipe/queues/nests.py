"""Finds and replaces the tensors in whatever a legacy function returns."""

import copy
from collections.abc import Callable
from typing import Any

import tensorflow as tf


def tensors_in(nest: Any) -> list[tf.Tensor]:
    found: list[tf.Tensor] = []

    def note(tensor: tf.Tensor) -> tf.Tensor:
        found.append(tensor)
        return tensor

    replaced(nest, note)
    return found


def replaced(nest: Any, function: Callable[[tf.Tensor], Any], lists: type = list) -> Any:
    """Unlike `tf.nest`, it takes the keys that batchers take, which need not be sortable."""
    if isinstance(nest, dict):
        result = copy.copy(nest)
        result.update({key: replaced(value, function, lists) for key, value in nest.items()})
        return result
    if isinstance(nest, list | tuple):
        items = [replaced(item, function, lists) for item in nest]
        if hasattr(nest, "_fields"):
            return type(nest)(*items)
        return lists(items) if isinstance(nest, list) else tuple(items)
    if tf.is_symbolic_tensor(nest):
        return function(nest)
    if not isinstance(nest, tf.SparseTensor | tf.RaggedTensor):
        return nest
    parts = tf.nest.flatten(nest, expand_composites=True)
    new = replaced(parts, function)
    if all(a is b for a, b in zip(parts, new, strict=True)):
        return nest
    return tf.nest.pack_sequence_as(nest, new, expand_composites=True)
