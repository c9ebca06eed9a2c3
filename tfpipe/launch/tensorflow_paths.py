"""Where each kind of path that TensorFlow is given is to be read or written."""

import functools
import glob
import os
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfpipe.launch.scratch import Scratch

_LONGEST_PATH = 1024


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


class Paths:
    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch

    @property
    def has_changes(self) -> bool:
        return self._scratch.has_changes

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
        place = self.to_read(os.fsdecode(prefix) + ".index").removesuffix(".index")
        # The oldest format is one file, with no index.
        return self.to_read(prefix) if place == os.fsdecode(prefix) else place

    def of_saved_model(self, folder: Any) -> str:
        return self._folder_with(folder, "saved_model.pb")

    def of_saved_dataset(self, folder: Any) -> str:
        return self._folder_with(folder, "snapshot.metadata")

    def _folder_with(self, folder: Any, name: str) -> str:
        return os.path.dirname(self.to_read(os.path.join(os.fsdecode(folder), name)))

    def of_cache(self, prefix: Any) -> str:
        """A whole cache is only read, so it is used where it is. No name means memory."""
        if not prefix:
            return ""
        is_whole = tf.io.gfile.exists(os.fsdecode(prefix) + ".index")
        return self.of_checkpoint(prefix) if is_whole else self.to_replace(prefix)

    def of_snapshots(self, folder: Any) -> str:
        """Only the op knows whether it will read one that is there, or write another."""
        return self._scratch.mirror(_local(folder))

    def of_stream(self, stream: Any) -> str:
        """Where `tf.print` writes, which is a file only if it says so."""
        text = os.fsdecode(stream)
        return "file://" + self.to_write(text) if text.startswith("file://") else text

    def of_pattern(self, pattern: Any) -> str:
        text = os.fsdecode(pattern)
        return self._scratch.for_native_code(text) if _is_local(text) else text

    def in_data(self, value: bytes) -> bytes:
        """As `in_constant`, but quick: data may be a corpus, in which a "?" is no pattern."""
        if len(value) < _LONGEST_PATH and self._scratch.has_new(os.fsdecode(value)):
            return self.in_constant(value)
        return value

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
