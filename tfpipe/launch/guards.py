"""Keeps a process from changing the user's files."""

from collections.abc import Callable
from importlib import import_module

from tfpipe.launch import commands, library_files, python_files
from tfpipe.launch.imports import after_import
from tfpipe.launch.scratch import Scratch


def install(scratch: Scratch, on_skip: Callable[[str], None] = lambda command: None) -> None:
    python_files.redirect(scratch)
    library_files.redirect(scratch)
    commands.restrict(scratch, on_skip)
    after_import(
        "tensorflow", lambda _: import_module("tfpipe.launch.tensorflow_files").redirect(scratch)
    )
