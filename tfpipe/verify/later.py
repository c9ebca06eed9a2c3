"""Whether the code that a script has still to run may build another pipeline.

It goes by names, so it errs towards yes.
"""

import ast
import functools
import re
import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from types import FrameType

from tfpipe.launch import frames, overlay

_BUILDS = re.compile(
    r"(.*\.)?(\w*input_producer|(maybe_)?shuffle_batch(_join)?|maybe_batch(_join)?|batch_join"
    r"|train\.batch|bucket_by_sequence_length|(Padding)?FIFOQueue|RandomShuffleQueue"
    r"|DatasetDataProvider|parallel_read|tfpipe\.(next_batch|lift)|make_\w+_iterator)"
)
_NOT_THE_USERS = re.compile(r"(tf|np|os|slim)\.|.*sess(ion)?\.\w+$")
_SETTINGS = re.compile(r"flags|args|opts?|options|config|cfg", re.IGNORECASE)
_PLAIN = (ast.Name, ast.Attribute, ast.Constant, ast.Compare, ast.BoolOp, ast.UnaryOp)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


@dataclass(frozen=True)
class Site:
    file: str
    first_line: int
    last_line: int


def sites() -> set[Site]:
    """The calls ahead of every thread that may build a pipeline."""
    stack = [frame for top in sys._current_frames().values() for frame in _users_frames(top)]
    loaded = (getattr(module, "__dict__", {}).get("__file__") for module in [*sys.modules.values()])
    files = {*overlay.overlaid_files(), *(file for file in loaded if isinstance(file, str))}
    builders = _builders(frozenset(f for f in files if f.endswith(".py") and frames.is_users(f)))
    return {
        Site(frame.f_code.co_filename, call.lineno, call.end_lineno or call.lineno)
        for frame in stack
        for statement in _ahead(_body_of(frame), frame.f_lineno)
        for call in _calls(statement, frame)
        if _builds(call, builders)
    }


def _users_frames(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        if frames.is_users(frame.f_code.co_filename):
            yield frame
        frame = frame.f_back


@functools.cache
def _tree(file: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(overlay.source_of(file))
    except (OSError, SyntaxError, ValueError):  # then it is not running either
        return ast.Module([], [])


@functools.cache
def _builders(files: frozenset[str]) -> set[str]:
    """The names of the functions and classes that build a pipeline, however indirectly."""
    calls: dict[str, list[ast.Call]] = {}
    aliases = []
    for node in (node for file in files for node in ast.walk(_tree(file))):
        if isinstance(node, ast.alias) and node.asname:
            aliases.append((node.asname, node.name))
        elif isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
            made = [m for m in node.body if getattr(m, "name", "") in ("__init__", "__call__")]
            parts = made if isinstance(node, ast.ClassDef) else node.body
            found = [c for part in parts for c in ast.walk(part) if isinstance(c, ast.Call)]
            calls.setdefault(node.name, []).extend(found)
    names: set[str] = set()
    while True:
        more = {n for n, made in calls.items() if any(_builds(call, names) for call in made)}
        more |= {alias for alias, name in aliases if name in more}
        if more == names:
            return names
        names = more


@functools.cache
def _callees(call: ast.Call) -> list[str]:
    threads = [keyword.value for keyword in call.keywords if keyword.arg == "target"]
    return [ast.unparse(callee) for callee in (call.func, *threads)]


def _builds(call: ast.Call, builders: set[str]) -> bool:
    return any(
        _BUILDS.fullmatch(name)
        or (name.rpartition(".")[2] in builders and not _NOT_THE_USERS.match(name))
        for name in _callees(call)
    )


def _holds(node: ast.stmt, line: int) -> bool:
    return node.lineno <= line <= (node.end_lineno or node.lineno)


def _body_of(frame: FrameType) -> list[ast.stmt]:
    tree, name = _tree(frame.f_code.co_filename), frame.f_code.co_name
    if name == "<module>":
        return tree.body
    for node in ast.walk(tree):
        if isinstance(node, _FUNCTIONS) and node.name == name and _holds(node, frame.f_lineno):
            return node.body
    return []


def _ahead(body: list[ast.stmt], line: int) -> Iterator[ast.stmt]:
    for statement in body:
        if statement.lineno > line:
            yield statement
        elif not _holds(statement, line):
            continue
        elif isinstance(statement, ast.For | ast.While):
            yield from (*statement.body, *statement.orelse)
        elif isinstance(statement, ast.If) and any(_holds(s, line) for s in statement.body):
            yield from _ahead(statement.body, line)
        else:
            for part in (statement, *getattr(statement, "handlers", ())):
                for block in ("body", "orelse", "finalbody"):
                    yield from _ahead(getattr(part, block, []), line)


def _calls(node: ast.AST, frame: FrameType) -> Iterator[ast.Call]:
    if isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
        return
    if isinstance(node, ast.Call):
        yield node
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.If) and (holds := _setting(node.test, frame)) is not None:
        children = [*(node.body if holds else node.orelse)]
    for child in children:
        yield from _calls(child, frame)


def _setting(test: ast.expr, frame: FrameType) -> bool | None:
    """The value of a test such as `FLAGS.mode == "test"`, which will not change."""
    parts = [node for node in ast.walk(test) if isinstance(node, ast.expr)]
    names = [part.id for part in parts if isinstance(part, ast.Name)]
    if not all(isinstance(p, _PLAIN) for p in parts) or not all(map(_SETTINGS.fullmatch, names)):
        return None
    try:
        code = compile(ast.Expression(test), "<test>", "eval")
        return bool(eval(code, frame.f_globals, dict(frame.f_locals)))
    except Exception:
        return None
