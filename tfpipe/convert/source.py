"""Converts the bytes of one file."""

import ast
import enum
import warnings
from dataclasses import dataclass

import libcst as cst

from tfpipe.convert import feeds, nodes, pipelines, queue_api, runnable
from tfpipe.convert.script import Script


class Kind(enum.Enum):
    REWRITTEN = "rewritten"
    NOTE = "note"
    LEFT = "left"
    ERROR = "error"


@dataclass(frozen=True)
class Finding:
    kind: Kind
    line: int | None
    message: str


@dataclass(frozen=True)
class Conversion:
    source: bytes
    findings: tuple[Finding, ...] = ()


class BadSource(Exception):
    def __init__(self, line: int | None, message: str) -> None:
        super().__init__(message)
        self.finding = Finding(Kind.ERROR, line, message)


def check_syntax(source: bytes) -> ast.Module:
    """Python's own parser is quick, and is the one whose messages people know."""
    try:
        with warnings.catch_warnings(action="ignore"):  # old escapes such as "\d"
            compile(source, "<script>", "exec", dont_inherit=True)
            return ast.parse(source)
    except SyntaxError as error:
        raise BadSource(error.lineno or None, f"syntax error: {error.msg}") from None
    except ValueError as error:
        raise BadSource(None, f"not Python source: {error}") from None
    except (RecursionError, MemoryError):
        raise BadSource(None, "the code is nested too deeply to convert") from None


def convert_source(
    source: bytes,
    *,
    is_tensorflow_1: bool | None = None,
    compat_only: bool = False,
    outside_user: pipelines.OutsideUser = lambda name: None,
) -> Conversion:
    """Raises BadSource. `is_tensorflow_1` is by default judged from the names that it uses."""
    if is_tensorflow_1 is None:
        is_tensorflow_1 = runnable.is_tensorflow_1(check_syntax(source))
    may_have_queues = not compat_only and queue_api.may_have_queues(source)
    if not (is_tensorflow_1 or may_have_queues):
        return Conversion(source)
    try:
        module = cst.parse_module(source)
        if module.bytes != source:
            raise BadSource(None, "its layout cannot be kept, so it is not rewritten")
        findings: list[Finding] = []
        if may_have_queues:
            module, findings = _convert_queues(module, outside_user)
        kinds = {finding.kind for finding in findings}
        if Kind.LEFT in kinds and Kind.REWRITTEN not in kinds:
            return Conversion(source, tuple(findings))
        converted = runnable.make_runnable(module, switch_import=is_tensorflow_1).bytes
    except cst.ParserSyntaxError as error:
        raise BadSource(error.raw_line, f"syntax error: {error.message}") from None
    except RecursionError:
        raise BadSource(None, "the code is nested too deeply to convert") from None
    if converted != source:
        try:
            check_syntax(converted)
        except BadSource as error:
            raise BadSource(
                None, f"the rewrite would not compile ({error}), so it is dropped"
            ) from None
    return Conversion(converted, tuple(findings))


def _convert_queues(
    module: cst.Module, outside_user: pipelines.OutsideUser
) -> tuple[cst.Module, list[Finding]]:
    original = Script(module)
    queues = pipelines.rewrite(original, outside_user)
    findings = [Finding(Kind.LEFT, original.line(left.node), left.reason) for left in queues.left]
    if not queues.rewritten:
        return module, findings
    for producer in queues.rewritten:
        findings.append(
            Finding(Kind.REWRITTEN, original.line(producer), "queue pipeline to tf.data")
        )
    findings += _what_may_still_fail(original)

    module = runnable.add_tfpipe_import(queues.edits.apply())
    rewritten = Script(cst.parse_module(module.code))
    loops = feeds.remove_round_trips(rewritten)
    # The rewrite neither adds nor reorders runs, so the n-th is still the n-th.
    line = dict(zip(_runs(rewritten), map(original.line, _runs(original)), strict=True))
    for fetch in loops.removed:
        message = "feed round trip removed; the model reads the batch directly"
        findings.append(Finding(Kind.NOTE, line[fetch], message))
    for left in loops.left:
        findings.append(Finding(Kind.NOTE, line[left.node], f"feed round trip kept: {left.reason}"))
    result = loops.edits.apply().with_changes(encoding=module.encoding)
    return result, sorted(findings, key=lambda finding: finding.line or 0)


def _runs(script: Script) -> list[cst.CSTNode]:
    return [call for call in script.find(cst.Call) if nodes.method_name(call) in ("run", "eval")]


def _what_may_still_fail(script: Script) -> list[Finding]:
    called = {script.qualified(call): call for call in reversed(script.find(cst.Call))}
    notes = {}
    for name, call in called.items():
        if name.startswith(("tf.contrib.", "tf.layers.")):
            notes[call] = f"today's TensorFlow has no {name}; replace it by hand"
    return [Finding(Kind.NOTE, script.line(call), text) for call, text in notes.items()]
