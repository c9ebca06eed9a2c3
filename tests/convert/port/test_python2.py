"""Files whose syntax is Python 2."""

import codecs
import subprocess
import sys
import time

import pytest

from tests.convert.port.porting import saved
from tfpipe.convert.port.python2 import translate

# PRINTED is what Python 2.7.18 prints for SCRIPT.
SCRIPT = r"""
    import cPickle, sys
    from itertools import izip
    table = cPickle.loads(cPickle.dumps({'a': 1L}))
    print 'mode', 0755, `2`, 1 <> 2,
    print >>sys.stdout, 'same line'
    exec 'late = 5'
    try:
        raise ValueError, 'bad'
    except ValueError, error:
        print error, late
    def swap((a, b)):
        return b, a
    print swap((1, 2)), reduce(max, [1, 3]), list(izip([1], [2]))
    print table.keys()[0], table.has_key('a'), [key for key, _ in table.iteritems()]
    print range(2) + map(abs, [-1]) + filter(None, [0, 4]) + zip([1], [2]), ur'\d', 'C:\users'
    print isinstance(unicode(1), basestring), len(xrange(3))
    """
PRINTED = r"""mode 493 2 True same line
bad 5
(2, 1) 3 [(1, 2)]
a True ['a']
[0, 1, 1, 4, (1, 2)] \d C:\users
True 3
"""


def test_it_prints_what_python_2_printed(capsys):
    exec(translate(saved(SCRIPT), None).source, {})
    assert capsys.readouterr().out == PRINTED


def test_every_line_can_be_traced_back():
    before = saved(SCRIPT).splitlines()
    translation = translate(saved(SCRIPT), None)
    after = translation.source.splitlines()
    assert len(after) > len(before)
    for word in (b"cPickle.loads", b"return b", b"print swap", b"print isinstance"):
        new = word.replace(b"print ", b"print(").replace(b"cP", b"p")
        (line,) = (number for number, text in enumerate(after, 1) if new in text)
        assert word in before[translation.original_line(line) - 1]


@pytest.mark.parametrize(
    "source",
    [
        b"def f(:\n",
        b"print 'a'\n  print 'b'\n",
        b"print 'a'\nname = f'{a}'\n",
        b"print 'caf\xe9'\n",
        b"# coding: unheard-of\nprint 1\n",
        b"print 1\0",
        b"print " + b"(" * 2_000 + b")" * 2_000,
        b"print " + b"-" * 4_000 + b"1",
        b"print [" + b"xrange(1)," * 9_000 + b"]",
        b"print 1\n" * 125_000,
    ],
    ids=range(10),
)
def test_what_is_not_translated_is_refused_quickly(source):
    start = time.process_time()
    assert translate(source, None) is None
    assert time.process_time() - start < 3


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.replace("\n", "\r\n", 2).encode(),
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: ("# coding: latin-1 é\n" + text).encode("latin-1"),
        lambda text: ("#coding=gbk\n# 读取\n" + text).encode("gbk"),
        lambda text: text.replace("    ", "\t").encode(),
        lambda text: text.rstrip("\n").encode(),
        lambda text: text.replace("# end\n", "").rstrip("\n").encode(),
    ],
)
def test_the_file_stays_as_it_was_saved(save):
    text = "# é\n\f\nif x:\n    y = '''a\n\tb'''  \n\n    print%s  # é\n# end\n"
    assert translate(save(text % " 'é'"), None).source == save(text % "('é')")


def test_a_tab_among_spaces_is_eight_columns_and_strings_keep_theirs():
    source = b"if x:\n        a = '''\n\t'''\n\tb = 1\n"
    assert translate(source, None).source == b"if x:\n        a = '''\n\t'''\n        b = 1\n"


def test_division_is_left_as_it_is_with_a_note():
    source = b"print a / b\nc /= 2\nd = a / 2. / b + float(a) / b + 1. * a / b\ne = a // b\n"
    translation = translate(source, None)
    assert translation.source == source.replace(b"print a / b", b"print(a / b)")
    assert [line for line, _ in translation.notes] == [1, 2]
    assert translate(b"from __future__ import division\n" + source, None).notes == ()


def test_a_note_cites_the_line_that_the_user_wrote():
    source = b"import cPickle\nprint reduce(max, [])\nprint a / b\n"
    assert [line for line, _ in translate(source, None).notes] == [1, 3]


def test_a_neighbour_is_found_from_a_package_and_from_a_script(tmp_path):
    package = tmp_path / "package"
    package.mkdir()
    (package / "helper.py").write_text("VALUE = 7\n")
    files = {
        "__init__.py": b"import helper\nprint 'package'\n",
        "main.py": b"import os\nimport helper\nif os:\n\tfrom helper import VALUE\nprint VALUE\n",
    }
    (package / "__init__.py").touch()
    for name, source in files.items():
        (package / name).write_bytes(translate(source, package / name).source)

    def output(*arguments):
        return subprocess.check_output([sys.executable, *arguments], cwd=tmp_path, text=True)

    assert output("-m", "package.main") == "package\n7\n"
    assert output("package/main.py") == "7\n"
    mixed = translate(b"import os, helper\nprint 1\n", package / "other.py")
    assert [line for line, _ in mixed.notes] == [1]
