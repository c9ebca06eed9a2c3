"""Runs TensorFlow 1 scripts. `disable_v2_behavior` cannot be undone, so they get a process."""

import logging
import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np


@dataclass
class Stream:
    """What a script's `batch` delivered."""

    kind: type
    specs: list
    batches: list
    ended: bool
    has_queues: bool

    def examples(self):
        return [example for batch in self.batches for example in zip(*batch, strict=True)]


class _FailOnWarning(logging.Handler):
    def emit(self, record):
        assert record.levelno < logging.WARNING, record.getMessage()


def _execute(source, folder):
    import tensorflow.compat.v1 as tf

    import tfpipe

    assert tfpipe.optimize  # loads it, so that its own handler is replaced too
    logging.getLogger("tfpipe").handlers = [_FailOnWarning()]
    tf.disable_v2_behavior()
    tf.reset_default_graph()
    os.chdir(folder)
    files = source if isinstance(source, dict) else {"script.py": source}
    names = {"__name__": "script"}
    with tempfile.TemporaryDirectory() as project:
        for name, text in files.items():
            Path(project, name).parent.mkdir(parents=True, exist_ok=True)
            Path(project, name).write_bytes(text)
        sys.path.insert(0, project)
        try:
            exec(compile(files["script.py"], "script.py", "exec"), names)
        finally:
            sys.path.remove(project)
            for name in files:
                sys.modules.pop(name.removesuffix(".py").replace("/", "."), None)
                sys.modules.pop(name.partition("/")[0], None)
    return names


def _plain(array):
    """Floats are rounded, because TensorFlow may turn a division into a multiplication."""
    array = np.asarray(array, object if isinstance(array, bytes) else None)
    return (array.astype(float).round(3) if array.dtype.kind == "f" else array).tolist()


def result_of(source, folder):
    return _execute(source, folder)["result"]


def stream_of(source, folder, limit):
    import tensorflow.compat.v1 as tf

    batch = _execute(source, folder)["batch"]
    tensors = [
        tf.sparse.to_dense(part) if isinstance(part, tf.SparseTensor) else part
        for part in tf.nest.flatten(batch)
    ]
    specs = [
        (part.dtype.name, part.shape.rank if isinstance(part, tf.SparseTensor) else str(part.shape))
        for part in tf.nest.flatten(batch)
    ]
    batches, ended = [], False
    with tf.Session(config=tf.ConfigProto(operation_timeout_in_ms=30_000)) as session:
        session.run([tf.global_variables_initializer(), tf.local_variables_initializer()])
        session.run(tf.tables_initializer())
        coordinator = tf.train.Coordinator()
        threads = tf.train.start_queue_runners(session, coordinator)
        try:
            while len(batches) < limit:
                batches.append(list(map(_plain, session.run(tensors))))
        except tf.errors.OutOfRangeError:
            ended = True
        coordinator.request_stop()
        coordinator.join(threads)
    kind = type(batch) if isinstance(batch, list | dict) else None
    return Stream(kind, specs, batches, ended, has_queues=bool(threads))
