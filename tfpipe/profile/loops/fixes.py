"""Which call of `optimize` is to be timed."""

import tensorflow as tf

from tfpipe._tf import loops
from tfpipe.profile.subject import PYTHON_STAGE


def for_dataset(dataset: tf.data.Dataset | None, slow: str) -> tuple[str, str | None]:
    """The fix's name, and its `workers`."""
    is_for_workers = slow == PYTHON_STAGE and dataset is not None and loops.has_python_map(dataset)
    return ("workers", "auto") if is_for_workers else ("optimize", None)
