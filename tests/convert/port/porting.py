"""Ports scripts that are written inline."""

import ast
import textwrap

from tfpipe.convert.port.rewrite import make_runnable
from tfpipe.convert.port.survey import survey


def saved(text):
    return text if isinstance(text, bytes) else textwrap.dedent(text).lstrip("\n").encode()


def surveyed(text):
    return survey(ast.parse(saved(text)))


def ported(text, *, packages=None):
    """The ported script, which must compile and must not change again."""
    source, found = saved(text), surveyed(text)
    options = {
        "switch_import": found.is_tensorflow_1,
        "packages": found.packages if packages is None else frozenset(packages),
    }
    result = make_runnable(source, surveyed=found, **options)
    compile(result, "ported", "exec")
    assert make_runnable(source, **options) == result
    assert make_runnable(result, **options) == result
    return result
