"""Prints tfpipe/convert/tf1_names.txt afresh, from the installed TensorFlow."""

import textwrap
import types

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


if __name__ == "__main__":
    print("# Names that TensorFlow 1 had and 2 lacks. Written by tests/convert/tf1_names.py.")
    print(textwrap.fill(" ".join(names()), 100))
