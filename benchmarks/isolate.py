"""Runs a function in a process of its own."""

import faulthandler
import multiprocessing
import os
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


def _log_to(path: str) -> None:
    log = os.open(path, os.O_WRONLY | os.O_APPEND)
    os.dup2(log, 1)
    os.dup2(log, 2)
    faulthandler.enable()


def in_new_process(function: Callable[..., T], *arguments: Any) -> T:
    """The child's output is shown only if it fails."""
    # Loading TensorFlow takes seconds, so children fork from a server that has done so. The
    # server runs no op: the threads that an op starts would not survive the fork.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["benchmarks.preload"])
    with (
        tempfile.NamedTemporaryFile("r", errors="replace") as log,
        ProcessPoolExecutor(1, context, initializer=_log_to, initargs=(log.name,)) as process,
    ):
        try:
            return process.submit(function, *arguments).result()
        except Exception as error:
            error.add_note(f"The log of {function.__name__}{arguments}:\n{log.read()}")
            raise
