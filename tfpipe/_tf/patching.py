"""Steps into one of TensorFlow's methods. It cannot be undone."""

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

# Given the real method and then its arguments, `self` first.
Around = Callable[..., Any]


def around(owner: Any, name: str, handler: Around) -> None:
    real = getattr(owner, name)

    @functools.wraps(real)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return handler(real, *args, **kwargs)

    setattr(owner, name, tf.autograph.experimental.do_not_convert(wrapper))
