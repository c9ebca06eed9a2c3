"""A dataset whose eager iterators add a note to their checkpoints, and act on it when restored."""

import re
from collections.abc import Callable, Iterable
from typing import Any

import tensorflow as tf
from tensorflow.core.framework import tensor_pb2
from tensorflow.python.data.ops import dataset_ops

from tfpipe._tf import datasets, graphs
from tfpipe._tf.quick_iterator import QuickIterator

# From a checkpoint's note and the iterator's own, the datasets that the checkpoint may be of, each
# with its note. None stands for the iterator's own.
Choices = Callable[[str | None, str], Iterable[tuple[tf.data.Dataset | None, str]]]

_STATE, _START, _END = "_STATE", b"tfpipe note ", b"@@"


class Resumable(dataset_ops.UnaryUnchangedStructureDataset):
    def __init__(self, dataset: tf.data.Dataset, note: str, choices: Choices, failure: str) -> None:
        super().__init__(dataset, datasets.variant(dataset))
        self._tfpipe_wrapped = dataset
        self._note, self._choices, self._failure = note, choices, failure

    def __iter__(self) -> Any:
        if not tf.executing_eagerly():
            return super().__iter__()
        with tf.device(datasets.variant(self).device):
            return _Iterator(self)


class _Iterator(QuickIterator):
    def __init__(self, dataset: Resumable) -> None:
        super().__init__(dataset)
        self._root, self._note, self._has_failed = dataset, dataset._note, False
        self._dataset: tf.data.Dataset = dataset

    def _serialize_to_tensors(self) -> dict[str, tf.Tensor]:
        """The note is one more part of the state, which no stage asks for."""
        if not tf.executing_eagerly():  # where the number of parts is not known
            return dict(super()._serialize_to_tensors())
        proto = tensor_pb2.TensorProto(dtype=tf.variant.as_datatype_enum)
        text = _START + self._note.encode().hex().encode() + _END
        proto.variant_val.add(type_name="tensorflow::Iterator", metadata=text)
        state = super()._serialize_to_tensors()[_STATE]
        with tf.device("/device:CPU:0"):
            note = tf.io.parse_tensor(proto.SerializeToString(), tf.variant)
            return {_STATE: tf.stack([*tf.unstack(state), note])}

    def _restore_from_tensors(self, tensors: dict[str, tf.Tensor]) -> Any:
        """A failure is left for the first `next`, or it would keep the weights from loading."""
        if not tf.executing_eagerly():
            return super()._restore_from_tensors(tensors)
        with tf.device("/device:CPU:0"):
            last = tf.io.serialize_tensor(tf.unstack(tensors[_STATE])[-1]).numpy()
            found = re.search(_START + rb"([0-9a-f]+)" + _END, last)
            saved = bytes.fromhex(found[1].decode()).decode() if found else None
            for dataset, note in self._root._choices(saved, self._note):
                if dataset is not None or self._has_failed:
                    self._change_to(self._dataset if dataset is None else dataset, note)
                try:
                    return super()._restore_from_tensors(tensors)
                except (tf.errors.NotFoundError, tf.errors.InvalidArgumentError):
                    continue
            self._change_to(_failing(self._root), self._root._note)
            self._dataset, self._has_failed = self._root, True
        return []

    def _change_to(self, dataset: tf.data.Dataset, note: str) -> None:
        tf.raw_ops.MakeIterator(dataset=datasets.variant(dataset), iterator=self._iterator_resource)
        self._note, self._dataset, self._has_failed = note, dataset, False
        self._owned = dataset


def _failing(dataset: Resumable) -> tf.data.Dataset:
    def fail(_: tf.Tensor) -> tf.data.Dataset:
        tf.debugging.Assert(False, [dataset._failure])
        return dataset._tfpipe_wrapped

    return tf.data.Dataset.range(1).repeat().flat_map(graphs.not_autographed(fail))
