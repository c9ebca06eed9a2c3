"""Comments, layout, encodings, and the step that only makes a script run."""

import codecs
import re
from pathlib import Path

import pytest

from tests.convert.scripts import Conversion, rewritten, runnable

EXAMPLE = (Path(__file__).parents[2] / "examples/steering/train.py").read_bytes()
COMMENTED = b"""\
import tensorflow as tf  # 1

def inputs(files):  # 2
    # 3
    queue = tf.train.string_input_producer(
        files,  # 4
        shuffle=False)  # 5
    # 6
    reader = tf.TextLineReader()  # 7
    _, line = reader.read(queue)  # 8

    # 9
    length = tf.strings.length(line)  # 10
    # 11
    return tf.train.batch([length],  # 12
                          4)  # 13
    # 14
"""


def test_every_comment_is_kept_once():
    numbers = re.findall(rb"# (\d+)", rewritten(COMMENTED))
    assert sorted(map(int, numbers)) == list(range(1, 15))


def _indented_by(unit):
    return lambda text: re.sub(rb"(?m)^( {4})+", lambda m: unit * (len(m[0]) // 4), text)


SAVED_AS = {
    "CRLF": lambda text: text.replace(b"\n", b"\r\n"),
    "BOM": lambda text: codecs.BOM_UTF8 + text,
    "Latin-1": lambda text: b"# -*- coding: latin-1 -*-\n# caf\xe9\n" + text,
    "GBK": lambda text: "#coding=gbk\n# 读取\n".encode("gbk") + text,
    "tabs": _indented_by(b"\t"),
    "two spaces": _indented_by(b"  "),
    "no last newline": lambda text: text.rstrip(b"\n"),
    "empty rows": lambda text: b"\n\n" + text + b"\n\n",
}


@pytest.mark.parametrize("source", [EXAMPLE, COMMENTED], ids=["example", "commented"])
@pytest.mark.parametrize("way", SAVED_AS)
def test_the_file_stays_as_it_was_saved(way, source):
    assert rewritten(SAVED_AS[way](source)) == SAVED_AS[way](rewritten(source))


SWITCHED = "import tensorflow.compat.v1 as tf\ntf.disable_v2_behavior()\n"


@pytest.mark.parametrize(
    "source",
    [
        "import tensorflow as tf\nmodel = tf.keras.Sequential()\n",
        "import tensorflow as tf\ntf.data.Dataset.range(3).batch(2)\n",
        SWITCHED + "tf.Session()\n",
        "print('tf.train.batch, xrange and tensorflow')\n",
        "",
    ],
)
def test_a_script_that_already_runs_is_not_changed(source):
    assert Conversion(source.encode()).source == source.encode()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("import tensorflow as tf\ntf.Session()\n", SWITCHED + "tf.Session()\n"),
        (
            "import os, tensorflow\ntensorflow.train.Saver()\n",
            "import os, tensorflow.compat.v1 as tensorflow\ntensorflow.disable_v2_behavior()\n"
            "tensorflow.train.Saver()\n",
        ),
        (
            "import tensorflow as tf\ntf.Session(xrange(3), a.xrange, 'xrange')\n",
            SWITCHED + "tf.Session(range(3), a.xrange, 'xrange')\n",
        ),
        (
            "import tensorflow as tf\nfrom six.moves import xrange\ntf.Session(xrange(3))\n",
            SWITCHED + "from six.moves import xrange\ntf.Session(xrange(3))\n",
        ),
    ],
)
def test_making_a_script_run(before, after):
    assert runnable(before.encode()) == after.encode()


def test_making_it_run_and_then_converting_is_the_same_as_converting():
    assert b"shuffle_batch" in runnable(EXAMPLE)
    assert rewritten(runnable(EXAMPLE)) == rewritten(EXAMPLE)


def test_oddities_of_layout_are_kept():
    odd = b"try:\n    pass\nexcept OSError :\n    pass\n \n\n"
    assert rewritten(COMMENTED + odd).endswith(odd)
