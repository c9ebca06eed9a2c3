"""Points the libraries that open files in native code, other than TensorFlow, at the scratch."""

import functools
import os
from collections.abc import Callable
from typing import Any

from tfpipe.launch.imports import after_import
from tfpipe.launch.scratch import Scratch

# By module: the function whose first argument is a path, and whether it may write there.
_OPENERS = {
    "cv2": {"imread": False, "imwrite": True},
    "sqlite3": {"connect": True},
    "torch.serialization": {"_open_zipfile_writer": True},
}
_PATH_KEYWORDS = ("filename", "database")


def redirect(scratch: Scratch) -> None:
    for module, functions in _OPENERS.items():
        after_import(module, functools.partial(_redirect_functions, scratch, functions))
    after_import("h5py", functools.partial(_redirect_h5py, scratch))


def _redirect_functions(scratch: Scratch, functions: dict[str, bool], module: Any) -> None:
    def redirected(real: Any, locate: Callable[[str], str]) -> Any:
        def located(path: Any) -> Any:
            is_path = isinstance(path, str | bytes | os.PathLike) and path != ":memory:"
            return locate(os.fsdecode(path)) if is_path else path

        @functools.wraps(real)
        def call(*args: Any, **kwargs: Any) -> Any:
            kwargs |= {name: located(kwargs[name]) for name in _PATH_KEYWORDS if name in kwargs}
            return real(*map(located, args[:1]), *args[1:], **kwargs)

        return call

    for name, writes in functions.items():
        if hasattr(module, name):
            locate = scratch.to_write if writes else scratch.to_read
            setattr(module, name, redirected(getattr(module, name), locate))


def _redirect_h5py(scratch: Scratch, h5py: Any) -> None:
    real = h5py.File.__init__

    def open_file(file: Any, name: Any, mode: str = "r", *args: Any, **kwargs: Any) -> None:
        if isinstance(name, str | bytes | os.PathLike):
            path = os.fsdecode(name)
            name = scratch.to_read(path) if mode == "r" else scratch.to_write(path, mode != "w")
        real(file, name, mode, *args, **kwargs)

    h5py.File.__init__ = open_file
