"""Gives other paths to the ops that open files: eagerly, in a function, and in a session."""

import functools
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tfpipe._tf import hooks, native_files
from tfpipe.launch.tensorflow_paths import Paths
from tfpipe.pipeline.body import ancestors

# By op: its arguments that are paths, and what finds their place.
_Table = dict[str, dict[str, Callable[[Paths, bytes], str | bytes]]]

# The place depends on what has been written by the time that these run.
_WHEN_RUN: _Table = {
    "Save": {"filename": Paths.for_writing_op},
    "SaveSlices": {"filename": Paths.for_writing_op},
    "SaveV2": {"prefix": Paths.for_writing_op},
    "MergeV2Checkpoints": {
        "checkpoint_prefixes": Paths.for_writing_op,
        "destination_prefix": Paths.for_writing_op,
    },
    "RestoreV2": {"prefix": Paths.of_checkpoint},
    "WriteFile": {"filename": Paths.for_writing_op},
    "CreateSummaryFileWriter": {"logdir": Paths.for_writing_op},
}
# A one-shot iterator copies these out of a session's sight, so they are settled when they are made.
_WHEN_MADE: _Table = {
    "CacheDataset": {"filename": Paths.of_cache},
    "CacheDatasetV2": {"filename": Paths.of_cache},
    "SaveDataset": {"path": Paths.for_writing_op},
    "SaveDatasetV2": {"path": Paths.for_writing_op},
    "LoadDataset": {"path": Paths.of_saved_dataset},
    "SnapshotDataset": {"path": Paths.of_snapshots},
    "SnapshotDatasetV2": {"path": Paths.of_snapshots},
    "DatasetToTFRecord": {"filename": Paths.to_replace},
}
# In a graph, the constants that these read from have been changed already.
_WHEN_EAGER: _Table = {
    "MatchingFiles": {"pattern": Paths.of_pattern},
    "ReadFile": {"filename": Paths.in_data},
    "InitializeTableFromTextFileV2": {"filename": Paths.to_read},
    "TensorDataset": {"components": Paths.in_data},
    "TensorSliceDataset": {"components": Paths.in_data},
}
_EAGER = _WHEN_RUN | _WHEN_MADE | _WHEN_EAGER
_PRINT = "PrintV2"  # its path is an attribute
_MATCHERS = ("MatchingFiles", "MatchingFilesDataset")


def redirect(paths: Paths) -> None:
    native_files.before_eager_ops({*_EAGER, _PRINT}, functools.partial(_in_eager_op, paths))
    hooks.around_ops(lambda op_type, arguments: (op_type, _in_graph_op(paths, op_type, arguments)))
    hooks.on_string_constant(paths.in_constant)
    hooks.around_runs(_Runs(paths))


def _in_eager_op(paths: Paths, op_type: str, arguments: dict[str, Any]) -> dict[str, Any]:
    if op_type == _PRINT:
        return _in_print(paths, arguments)
    if op_type in _WHEN_EAGER and not paths.has_changes:
        return arguments
    for name, locate in _EAGER[op_type].items():
        located = functools.partial(_in_tensor, functools.partial(locate, paths))
        given = arguments[name]
        arguments[name] = [*map(located, given)] if name == "components" else located(given)
    return arguments


def _in_tensor(locate: Callable[[bytes], str | bytes], value: Any) -> Any:
    tensor = tf.convert_to_tensor(value)
    if tensor.dtype != tf.string or tf.is_symbolic_tensor(tensor):
        return value
    return tf.constant(_each(tensor.numpy(), locate), tf.string)


def _in_graph_op(paths: Paths, op_type: str, arguments: dict[str, Any]) -> dict[str, Any]:
    if op_type == _PRINT:
        return _in_print(paths, arguments)
    is_made = op_type in _WHEN_MADE
    # Outside a function, a session will be fed the path.
    is_run = op_type in _WHEN_RUN and tf.inside_function()
    if not (is_made or is_run) or native_files.is_exporting():
        return arguments
    for name, locate in _EAGER[op_type].items():
        located = functools.partial(_each, locate=functools.partial(locate, paths))
        given = tf.convert_to_tensor(arguments[name], tf.string)
        if is_made and (known := tf.get_static_value(given)) is not None:
            if (place := located(known)).item() != np.asarray(known, dtype=object).item():
                arguments[name] = tf.constant(place, tf.string)
        else:
            arguments[name] = tf.numpy_function(located, [given], tf.string, stateful=is_run)
            arguments[name].set_shape(given.shape)
    return arguments


def _in_print(paths: Paths, arguments: dict[str, Any]) -> dict[str, Any]:
    return arguments | {"output_stream": paths.of_stream(arguments["output_stream"] or "stderr")}


class _Runs:
    """Feeds each op that saves or restores another path than the one that it would compute."""

    def __init__(self, paths: Paths) -> None:
        self._paths = paths
        self._known: weakref.WeakKeyDictionary[Any, dict[tuple[str, ...], list[str]]] = (
            weakref.WeakKeyDictionary()
        )

    def __call__(self, run: hooks.Run, proceed: hooks.Proceed) -> Any:
        ops = self._file_ops(run)
        may_be_patterns = any(op.type in _MATCHERS for op in ops)
        in_text = self._paths.in_constant if may_be_patterns else self._paths.in_data
        feeds = {tensor: self._fed(value, in_text) for tensor, value in run.feeds.items()}
        originals: dict[bytes, Any] = {}
        for op in ops:
            for name, locate in _WHEN_RUN.get(op.type, {}).items():
                tensor = op.inputs[[argument.name for argument in op.op_def.input_arg].index(name)]
                if tensor.ref() not in feeds:
                    [feeds[tensor.ref()]] = proceed(hooks.Run(run.session, [], [tensor], feeds))
                given = np.asarray(feeds[tensor.ref()], dtype=object)
                feeds[tensor.ref()] = place = _each(given, functools.partial(locate, self._paths))
                originals = dict(zip(place.flat, given.flat, strict=True)) | originals
        values = proceed(hooks.Run(run.session, run.targets, run.fetches, feeds), as_asked=True)
        return [_as_given(value, originals) for value in values] if originals else values

    def _fed(self, value: Any, in_text: Callable[[bytes], bytes]) -> Any:
        is_text = isinstance(value, np.ndarray) and value.dtype == object
        return _each(value, in_text) if is_text and self._paths.has_changes else value

    def _file_ops(self, run: hooks.Run) -> list[tf.Operation]:
        """In the order they were made, since a merge takes its paths from the saves."""
        graph = run.session.graph
        known = self._known.setdefault(graph, {})
        key = tuple(op.name for op in run.ops)
        if key not in known:
            found = [op for op in ancestors(run.ops) if op.type in (*_WHEN_RUN, *_MATCHERS)]
            known[key] = [op.name for op in sorted(found, key=hooks.creation_order)]
        return [graph.get_operation_by_name(name) for name in known[key]]


def _as_given(value: Any, originals: dict[bytes, Any]) -> Any:
    """A Saver that knew one checkpoint by two names would delete it as the older of the two."""
    if isinstance(value, bytes):
        return tf.compat.as_bytes(originals.get(value, value))
    return value


def _each(paths: Any, locate: Callable[[bytes], str | bytes]) -> Any:
    array = np.asarray(paths, dtype=object)
    places = [tf.compat.as_bytes(locate(tf.compat.as_bytes(path))) for path in array.flat]
    return np.array(places, dtype=object).reshape(array.shape)
