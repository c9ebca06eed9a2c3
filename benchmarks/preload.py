"""What the fork server loads, once for all runs."""

import os

os.environ["CUDA_VISIBLE_DEVICES"] = ""  # the queues would otherwise run some ops on a GPU

# TensorFlow writes notices straight to the descriptor while it loads.
_stderr = os.dup(2)
os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
try:
    import keras  # noqa: F401
    import tensorflow.compat.v1  # noqa: F401
finally:
    os.dup2(_stderr, 2)
