"""The user's function and all that it holds, in shared memory, as it was when an epoch began."""

import importlib
import os
import pickle
import random
import sys
from collections.abc import Callable, Sequence
from io import BytesIO, FileIO
from typing import Any

import numpy as np

from tfpipe.loaders import shared
from tfpipe.loaders.packing import Packed

_BULKY_BYTES, _COMPARED_BYTES = 1_000_000, 1_000_000
# Scripts set these, and a worker's own import of the library would not have them.
_SETTINGS = [("PIL.ImageFile", "LOAD_TRUNCATED_IMAGES"), ("PIL.Image", "MAX_IMAGE_PIXELS")]
_THREAD_COUNTS = (
    *("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"),
    *("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"),
)


def environment() -> dict[str, str]:
    own = {"CUDA_VISIBLE_DEVICES": "", "NO_ALBUMENTATIONS_UPDATE": "1"}
    return {**os.environ, **dict.fromkeys(_THREAD_COUNTS, "1"), **own}


class Snapshot:
    """Large arrays have a file of their own, which is kept for as long as they do not change."""

    def __init__(self, packed: Packed, last: "Snapshot | None" = None) -> None:
        parts = list(map(shared.as_bytes, packed.buffers))
        is_bulky = [len(part) >= _BULKY_BYTES for part in parts]
        bulky = [part for part in parts if len(part) >= _BULKY_BYTES]
        self._bulk: _Bulk = last._bulk if last and last._bulk.holds(bulky) else _Bulk(bulky)
        small = [shared.as_bytes(packed.pickled), *(p for p in parts if len(p) < _BULKY_BYTES)]
        settings = [
            (m, name, getattr(sys.modules[m], name)) for m, name in _SETTINGS if m in sys.modules
        ]
        self.files = shared.new_file(), shared.new_file(), self._bulk.file
        sizes = shared.write(self.files[1], small)
        contents = sizes, self._bulk.sizes, is_bulky, sys.path, os.getcwd(), environment(), settings
        shared.write(self.files[0], [shared.as_bytes(pickle.dumps(contents))])


class _Bulk:
    def __init__(self, parts: Sequence[shared.Bytes]) -> None:
        self.file = shared.new_file()
        self.sizes = shared.write(self.file, parts)

    def holds(self, parts: Sequence[shared.Bytes]) -> bool:
        if self.sizes != list(map(len, parts)):
            return False
        return all(
            np.array_equal(old[start:][:_COMPARED_BYTES], new[start:][:_COMPARED_BYTES])
            for old, new in zip(shared.mapped(self.file, self.sizes), parts, strict=True)
            for start in range(0, len(new), _COMPARED_BYTES)
        )


def bytes_for(packed: Packed, workers: int) -> int:
    """Arrays are shared. Each worker builds the other objects anew, at a few times their size."""
    return sum(buffer.raw().nbytes for buffer in packed.buffers) + 4 * workers * len(packed.pickled)


def load(files: Sequence[FileIO]) -> Callable[..., Any]:
    (contents,) = shared.mapped(files[0], [os.fstat(files[0].fileno()).st_size])
    sizes, bulk_sizes, is_bulky, sys.path[:], folder, variables, settings = pickle.loads(
        contents.data
    )
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    # What takes a seed as it is unpickled, as a Keras layer does, must differ between workers.
    random.seed()
    np.random.seed()
    small, bulky = iter(shared.mapped(files[1], sizes)), iter(shared.mapped(files[2], bulk_sizes))
    pickled = BytesIO(next(small).data)
    stream = pickle.Unpickler(pickled, buffers=[next(bulky if b else small) for b in is_bulky])
    function: Callable[..., Any] = stream.load()
    while imported := stream.load():
        sys.modules.update(imported)
    for module, name, value in settings:
        setattr(importlib.import_module(module), name, value)
    return function
