"""Measures one variant. Each function is run in a process of its own."""

import resource
import sys
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Run:
    build_s: float
    first_epoch: float  # examples per second
    later_epochs: float
    peak_bytes: int


def prepare(folder: str) -> tuple[list[str], list[str]]:
    """Writes the records. Returns their paths, and the names of the variants."""
    from benchmarks import steering

    paths = steering.example(compat_only=True)["make_records"](folder, steering.FRAMES)
    return paths, list(steering.VARIANTS)


def measure(variant: str, paths: list[str], seconds: float) -> Run:
    import tensorflow.compat.v1 as tf

    from benchmarks import steering

    tf.logging.set_verbosity(tf.logging.ERROR)
    steering.example(compat_only=not variant.startswith("tfpipe"))  # converting is not timed
    start = time.perf_counter()
    batch = steering.VARIANTS[variant](paths)
    build_s = time.perf_counter() - start

    with tf.Session() as session:

        def examples_per_second(at_least_s: float) -> float:
            """Over whole epochs."""
            start, examples = time.perf_counter(), 0
            while not examples or time.perf_counter() - start < at_least_s:
                for _ in range(steering.FRAMES // steering.BATCH_SIZE):
                    images, _ = session.run(batch)
                    examples += len(images)
            return examples / (time.perf_counter() - start)

        coordinator = tf.train.Coordinator()
        threads = tf.train.start_queue_runners(session, coordinator)
        first_epoch, later_epochs = examples_per_second(0), examples_per_second(seconds)
        coordinator.request_stop()
        coordinator.join(threads)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return Run(build_s, first_epoch, later_epochs, peak * (1 if sys.platform == "darwin" else 1024))
