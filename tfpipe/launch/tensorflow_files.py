"""Points TensorFlow's native file access at the scratch folder: gfile, writers, and ops."""

import functools
import glob
import os
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tfpipe._tf import hooks, native_files
from tfpipe.launch.scratch import Scratch
from tfpipe.pipeline.body import ancestors

# The inputs that are paths.
_WRITING_OPS = {
    **dict.fromkeys(("Save", "SaveSlices", "SaveV2", "WriteFile"), (0,)),
    "MergeV2Checkpoints": (0, 1),
    "CreateSummaryFileWriter": (1,),
}
_RESTORING_OPS = {"RestoreV2": (0,)}
_LONGEST_PATH = 1024


def redirect(scratch: Scratch) -> None:
    paths = _Paths(scratch)
    native_files.redirect(
        {
            **dict.fromkeys(native_files.READERS, (paths.to_read,)),
            "CheckpointReader": (paths.of_checkpoint,),
            "WritableFile": (paths.to_write,),
            "RecordWriter": (paths.to_replace,),
            "EventsWriter": (paths.to_replace,),
            "CopyFile": (paths.to_read, paths.to_write),
        }
    )
    native_files.replace(
        {
            "CreateDir": paths.make_folder,
            "RecursivelyCreateDir": paths.make_folder,
            "DeleteFile": paths.remove,
            "DeleteRecursively": paths.remove,
            "RenameFile": paths.rename,
            "GetChildren": paths.children,
            "GetMatchingFiles": paths.matching,
        }
    )
    hooks.on_string_constant(paths.in_constant)
    hooks.around_runs(_Runs(paths))


def _is_local(path: Any) -> bool:
    return "://" not in os.fsdecode(path)


def _with_tensorflow_errors(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def call(*args: Any) -> Any:
        try:
            return method(*args)
        except FileNotFoundError as error:
            raise tf.errors.NotFoundError(None, None, str(error)) from None
        except OSError as error:
            raise tf.errors.FailedPreconditionError(None, None, str(error)) from None

    return call


def _local(path: Any) -> str:
    """A path to change. One on another file system is given a local stand-in."""
    text = os.fsdecode(path).removeprefix("file://")
    return text if _is_local(text) else "/" + text.replace("://", "/")


class _Paths:
    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch

    def to_read(self, path: Any) -> str:
        place = self._scratch.to_read(local := _local(path))
        return os.fsdecode(path) if place == local else place

    def to_write(self, path: Any, keep: bool = True) -> str:
        if not _is_local(path):
            self._scratch.make_folders(os.path.dirname(_local(path)))
        return self._scratch.to_write(_local(path), keep)

    def to_replace(self, path: Any) -> str:
        return self.to_write(path, keep=False)

    def for_writing_op(self, path: Any) -> str:
        self._scratch.make_folders(os.path.dirname(_local(path)) or ".")  # as those ops do
        return self.to_replace(path)

    def of_checkpoint(self, prefix: Any) -> str:
        return self.to_read(os.fsdecode(prefix) + ".index").removesuffix(".index")

    def in_constant(self, value: bytes) -> bytes:
        """A string in the graph that names what the script wrote, since ops will read it."""
        if not 0 < len(value) < _LONGEST_PATH or b"\0" in value or not _is_local(value):
            return value
        path = os.fsdecode(value)
        if glob.has_magic(path):
            is_path = "/" in path or "." in path.lstrip(".")  # and not the expression ".*"
        else:  # a word such as "train" is more likely a label than a folder
            is_path = self._scratch.has_new(path) and ("/" in path or os.path.isfile(path))
        if not is_path:
            return value
        place = self._scratch.for_native_code(path)
        return os.fsencode(os.path.join(place, "") if path.endswith("/") else place)

    @_with_tensorflow_errors
    def make_folder(self, real: Any, path: Any) -> None:
        self._scratch.make_folders(_local(path))

    @_with_tensorflow_errors
    def remove(self, real: Any, path: Any) -> None:
        if _is_local(path) or os.path.lexists(_local(path)):
            self._scratch.remove(_local(path))

    @_with_tensorflow_errors
    def rename(self, real: Any, old: Any, new: Any, overwrite: bool) -> None:
        if not overwrite and os.path.lexists(_local(new)):
            raise tf.errors.AlreadyExistsError(None, None, "file already exists")
        self._scratch.rename(_local(old), _local(new))

    @_with_tensorflow_errors
    def children(self, real: Any, path: Any) -> Any:
        is_ours = _is_local(path) and self._scratch.is_changed(_local(path))
        return self._scratch.names_in(_local(path)) if is_ours else real(path)

    @_with_tensorflow_errors
    def matching(self, real: Any, pattern: Any) -> Any:
        if not _is_local(pattern):
            return real(pattern)
        ours = self._scratch.matching(_local(pattern))
        try:
            theirs = real(pattern)
        except tf.errors.NotFoundError:  # the folder is not on the disk
            return ours
        # TensorFlow's own order and spelling are kept wherever they can be.
        is_same = {*map(os.path.abspath, ours)} == {os.path.abspath(_local(p)) for p in theirs}
        return theirs if is_same else ours


class _Runs:
    """Feeds each op that saves or restores another path than the one that it would compute."""

    def __init__(self, paths: _Paths) -> None:
        self._paths = paths
        self._known: weakref.WeakKeyDictionary[Any, dict[tuple[str, ...], list[str]]] = (
            weakref.WeakKeyDictionary()
        )

    def __call__(self, run: hooks.Run, proceed: hooks.Proceed) -> Any:
        feeds = {tensor: self._fed(value) for tensor, value in run.feeds.items()}
        for op in self._file_ops(run):
            writes = op.type in _WRITING_OPS
            locate = self._paths.for_writing_op if writes else self._paths.of_checkpoint
            for index in (_WRITING_OPS | _RESTORING_OPS)[op.type]:
                tensor = op.inputs[index]
                if tensor.ref() not in feeds:
                    [feeds[tensor.ref()]] = proceed(hooks.Run(run.session, [], [tensor], feeds))
                feeds[tensor.ref()] = _each(feeds[tensor.ref()], locate)
        return proceed(hooks.Run(run.session, run.targets, run.fetches, feeds), as_asked=True)

    def _fed(self, value: Any) -> Any:
        is_text = isinstance(value, np.ndarray) and value.dtype == object
        return _each(value, self._paths.in_constant) if is_text else value

    def _file_ops(self, run: hooks.Run) -> list[tf.Operation]:
        """In the order they were made, since a merge takes its paths from the saves."""
        graph = run.session.graph
        known = self._known.setdefault(graph, {})
        key = tuple(op.name for op in run.ops)
        if key not in known:
            found = [op for op in ancestors(run.ops) if op.type in _WRITING_OPS | _RESTORING_OPS]
            known[key] = [op.name for op in sorted(found, key=hooks.creation_order)]
        return [graph.get_operation_by_name(name) for name in known[key]]


def _each(paths: Any, locate: Callable[[bytes], str | bytes]) -> Any:
    array = np.asarray(paths, dtype=object)
    places = [tf.compat.as_bytes(locate(tf.compat.as_bytes(path))) for path in array.flat]
    return np.array(places, dtype=object).reshape(array.shape)
