"""Translates a file whose syntax is Python 2, with the fixers of fissix (once lib2to3)."""

import ast
import codecs
import functools
import io
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fissix.pgen2 import driver, parse, pgen, token, tokenize

from tfpipe.convert.port import meaning, siblings
from tfpipe.convert.port.scan import scan
from tfpipe.convert.port.text import encoding_of

LARGEST_SOURCE_BYTES = 100_000  # fissix is pure Python, and slow
_DEEPEST_BRACKETS = 100  # Python 2 itself took fewer
_MOST_TOKENS = 5_000  # in one statement, where the time of a fixer is quadratic

# Not `future`, whose imports are harmless, and not `import`, which `siblings` does more safely.
_FIXERS = """
    apply basestring dict except exec execfile filter funcattrs getcwdu has_key imports imports2
    input intern itertools itertools_imports long map metaclass methodattrs ne next nonzero
    numliterals paren print raise raw_input reduce reload renames repr standarderror sys_exc throw
    tuple_params types unicode urllib xrange xreadlines zip
"""
_ONLY_IN_PYTHON_3 = (
    ast.JoinedStr,
    ast.AnnAssign,
    ast.NamedExpr,
    ast.Nonlocal,
    ast.AsyncFunctionDef,
)
_FAILURES = (SyntaxError, ValueError, RecursionError, MemoryError)
_NEWLINE = re.compile(r"\r\n?|\n")


@dataclass(frozen=True)
class Translation:
    source: bytes
    notes: tuple[tuple[int, str], ...]  # by line of the original
    lines: tuple[int, ...]  # for each line of `source`, the line that it came from

    def original_line(self, line: int) -> int:
        """Lines move only below an added import, a tuple parameter and a few other rarities."""
        return self.lines[min(line, len(self.lines)) - 1]


def translate(source: bytes, path: Path | None) -> Translation | None:
    """None if it is not Python 2, or is too large or too deeply nested.

    `path` shows which imports name the file's neighbours in a package.
    """
    if len(source) > LARGEST_SOURCE_BYTES:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):  # old escapes such as "\d"
            return _translate(source, path)
    except (*_FAILURES, parse.ParseError, tokenize.TokenError):
        return None


def _translate(source: bytes, path: Path | None) -> Translation | None:
    encoding = "utf-8-sig" if source.startswith(codecs.BOM_UTF8) else encoding_of(source)
    original = source.decode(encoding)
    if original.encode(encoding) != source:
        return None
    # The parser knows only "\n", and wants one at the end.
    text = _NEWLINE.sub("\n", original) + "\n"
    if _is_unwieldy(text):
        return None
    tree = _parse(text)
    notes = _module_notes(tree)
    _tool().refactor_tree(tree, "<script>")
    if path is not None:
        notes |= siblings.port(tree, path)
    text = _with_consistent_tabs(str(tree)[:-1])
    lines = _line_map(tree)

    compile(text, "<script>", "exec", dont_inherit=True)
    translated = ast.parse(text)
    if any(isinstance(node, _ONLY_IN_PYTHON_3) for node in ast.walk(translated)):
        return None  # Python 3 with a mistake in it, which the fixers would change in other ways
    notes |= {(lines[line - 1], note) for line, note in meaning.division_notes(scan(translated))}

    endings = _NEWLINE.findall(original) or ["\n"]
    *rows, last = text.split("\n")
    ended = (
        row + endings[min(line, len(endings)) - 1] for row, line in zip(rows, lines, strict=False)
    )
    return Translation(("".join(ended) + last).encode(encoding), tuple(sorted(notes)), lines)


@functools.cache
def _tool() -> Any:
    # Left alone, fissix keeps its grammar in the home folder, and fails if that is read-only.
    driver.load_grammar = lambda grammar, **_: pgen.generate_grammar(grammar)
    from fissix import refactor

    return refactor.RefactoringTool([f"fissix.fixes.fix_{name}" for name in _FIXERS.split()])


def _is_unwieldy(text: str) -> bool:
    """Whether a statement is too deep or too long, which fissix would take minutes over."""
    depth = length = 0
    for kind, value, *_ in tokenize.generate_tokens(io.StringIO(text).readline):
        depth += (value in ("(", "[", "{")) - (value in (")", "]", "}"))
        length = 0 if kind == token.NEWLINE else length + (kind not in (token.NL, token.COMMENT))
        if depth > _DEEPEST_BRACKETS or length > _MOST_TOKENS:
            return True
    return False


def _parse(text: str) -> Any:
    tool = _tool()
    from fissix import pygram, pytree, refactor

    features = refactor._detect_future_features(text)
    grammar = (
        pygram.python_grammar_no_print_statement if "print_function" in features else tool.grammar
    )
    tree = driver.Driver(grammar, convert=pytree.convert).parse_string(text)
    tree.future_features = features
    return tree


def _module_notes(tree: Any) -> set[tuple[int, str]]:
    notes, keywords = set(), ("import", "from")
    for leaf in tree.leaves():
        note = meaning.module_note(leaf.value)
        if note and str(leaf.prev_sibling or leaf.parent.prev_sibling).strip() in keywords:
            notes.add((leaf.lineno, note))
    return notes


def _line_map(tree: Any) -> tuple[int, ...]:
    """A line came from where its first old token stood. One with none follows the line above."""
    known: dict[int, int] = {}
    row = 0
    for leaf in tree.leaves():
        row += leaf.prefix.count("\n")
        if leaf.lineno and leaf.type not in (token.INDENT, token.DEDENT):
            known.setdefault(row, leaf.lineno)
        row += leaf.value.count("\n")
    lines = [0]
    for index in range(row):
        lines.append(known.get(index, lines[-1] + 1))
    return tuple(lines[1:])


def _with_consistent_tabs(text: str) -> str:
    """Python 2 read a tab as up to eight spaces. Tabs stay unless Python 3 refuses the mix."""
    try:
        ast.parse(text)
    except IndentationError:
        rows = text.split("\n")
        for line, column in _statement_starts(text + "\n"):
            rows[line - 1] = rows[line - 1][:column].expandtabs(8) + rows[line - 1][column:]
        return "\n".join(rows)
    return text


def _statement_starts(text: str) -> Iterator[tuple[int, int]]:
    layout = (token.INDENT, token.DEDENT, token.COMMENT, token.NL, token.ENDMARKER)
    is_first = True
    for kind, _, start, _, _ in tokenize.generate_tokens(io.StringIO(text).readline):
        if kind not in layout:
            if is_first:
                yield start
            is_first = kind == token.NEWLINE
