"""Writes the lists of names in tfpipe/convert/port afresh, from the installed packages."""

import pkgutil
import textwrap
import types
from pathlib import Path

import tensorflow as tf

SKIPPED = {"compat", "keras", "raw_ops"}


def missing_names(old=tf.compat.v1, new=tf, prefix="", depth=2):
    for name in sorted(dir(old)):
        if name.startswith("_") or name in SKIPPED:
            continue
        if not hasattr(new, name):
            yield prefix + name
        elif depth and isinstance(getattr(old, name), types.ModuleType):
            inner = getattr(old, name), getattr(new, name)
            yield from missing_names(*inner, f"{prefix}{name}.", depth - 1)


def names():
    return ["contrib", *missing_names()]


def slim_names():
    import tf_slim
    import tf_slim.nets

    found = [f"nets.{module.name}" for module in pkgutil.iter_modules(tf_slim.nets.__path__)]
    for prefix, module in {
        "": tf_slim,
        "losses.": tf_slim.losses,
        "metrics.": tf_slim.metrics,
    }.items():
        found += [prefix + name for name in dir(module) if not name.startswith("_")]
    return sorted(name for name in found if not name.endswith("_test"))


def write(file, title, listed):
    rows = textwrap.fill(" ".join(listed), 100)
    text = f"# {title} Written by tests/convert/tf1_names.py.\n{rows}\n"
    Path(__file__).parents[2].joinpath("tfpipe/convert/port", file).write_text(text)


if __name__ == "__main__":
    write("tf1_names.txt", "Names that TensorFlow 1 had and 2 lacks.", names())
    write("slim_names.txt", "Names that tf_slim has.", slim_names())
