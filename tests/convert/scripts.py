"""Converts scripts that are written inline."""

import textwrap
from pathlib import Path

from tfpipe.convert.findings import Kind
from tfpipe.convert.project import convert_sources

HEADER = """\
import numpy as np
import tensorflow as tf
RECORDS = ['a.tfrecords', 'b.tfrecords', 'c.tfrecords']
TABLES = ['a.csv', 'b.csv']
IMAGES = ['%d.png' % n for n in range(7)]
FEATURES = {'id': tf.FixedLenFeature([], tf.int64), 'png': tf.FixedLenFeature([], tf.string)}
"""
MAIN = "script.py"


def script(*parts):
    return (HEADER + "".join(textwrap.dedent(part).lstrip("\n") for part in parts)).encode()


class Conversion:
    """Of one file's bytes, or of a project, which is a dict of them by path."""

    def __init__(self, source, **options):
        files = source if isinstance(source, dict) else {MAIN: source}
        results = convert_sources({Path(name): text for name, text in files.items()}, {}, **options)
        after = {str(result.path): result.after for result in results}
        self.source = after if isinstance(source, dict) else after[MAIN]
        self.findings = [finding for result in results for finding in result.findings]
        self.text = b"\n".join(filter(None, after.values())).decode(errors="replace")

    def messages(self, kind):
        return [finding.message for finding in self.findings if finding.kind is kind]


def converted(source, kind, **options):
    """The converted script, whose pipelines must all be of `kind`. It must not change again."""
    conversion = Conversion(source, **options)
    print(conversion.text, *conversion.findings, sep="\n")  # shown when a test fails
    assert {finding.kind for finding in conversion.findings} - {Kind.NOTE} == {*kind}
    assert Conversion(conversion.source, **options).source == conversion.source
    return conversion.source


def rewritten(source, **options):
    return converted(source, [Kind.REWRITTEN], **options)


def lifted(source):
    return converted(source, [Kind.LIFTED])


def runnable(source):
    return Conversion(source, compat_only=True).source
