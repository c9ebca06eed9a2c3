"""Converts scripts that are written inline."""

import textwrap

from tfpipe.convert.source import Kind, convert_source

HEADER = """\
import numpy as np
import tensorflow as tf
RECORDS = ['a.tfrecords', 'b.tfrecords', 'c.tfrecords']
TABLES = ['a.csv', 'b.csv']
IMAGES = ['%d.png' % n for n in range(7)]
FEATURES = {'id': tf.FixedLenFeature([], tf.int64), 'png': tf.FixedLenFeature([], tf.string)}
"""


def script(*parts):
    return (HEADER + "".join(textwrap.dedent(part).lstrip("\n") for part in parts)).encode()


def rewritten(source):
    """The converted script, which must be whole and must not change again."""
    conversion = convert_source(source)
    assert not messages(conversion, Kind.LEFT)
    assert messages(conversion, Kind.REWRITTEN)
    assert convert_source(conversion.source).source == conversion.source
    print(conversion.source.decode(errors="replace"))  # shown when a test fails
    return conversion.source


def runnable(source):
    return convert_source(source, compat_only=True).source


def messages(conversion, kind):
    return [finding.message for finding in conversion.findings if finding.kind is kind]
