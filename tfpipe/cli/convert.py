"""`tfpipe convert`: its flags, what it prints, and its exit code."""

import argparse
import difflib
import os
import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfpipe.cli.output import BAD_INPUT, DONE, FAILED, count, say

if TYPE_CHECKING:
    from tfpipe.convert.project import FileResult


def add_parser(commands: Any) -> None:
    parser = commands.add_parser(
        "convert",
        help="rewrite queue pipelines as tf.data",
        description="Rewrites TensorFlow 1 queue pipelines as tf.data. "
        "By default it prints a diff and changes nothing. It never runs your code.",
        epilog="Exit status: 0 done, 1 a queue pipeline remains, 2 bad input.",
        allow_abbrev=False,
    )
    parser.add_argument("paths", metavar="PATH", nargs="+", type=Path, help="a file or a folder")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--in-place", action="store_true", help="replace each file, atomically")
    mode.add_argument(
        "--output", metavar="DIR", type=Path, help="write a copy of the Python files under DIR"
    )
    mode.add_argument(
        "--check", action="store_true", help="write nothing; exit 1 if there is a queue pipeline"
    )
    parser.add_argument(
        "--compat-only",
        action="store_true",
        help="keep the queues, and change only the TensorFlow import and xrange",
    )
    parser.set_defaults(run=_run, error=parser.error)


def _run(arguments: argparse.Namespace) -> int:
    # LibCST is slow to load, and --help does not need it.
    from tfpipe.convert.project import convert_paths
    from tfpipe.convert.source import Kind

    if arguments.check and arguments.compat_only:
        arguments.error("--check looks for queues, which --compat-only does not")
    output = arguments.output
    results = convert_paths(arguments.paths, compat_only=arguments.compat_only, skip=output)
    if not results:
        say(f"{arguments.paths[0]}: error: no Python files found")
        return BAD_INPUT
    if output and (clash := _clash(results, output)):
        say(clash)
        return BAD_INPUT

    counts: Counter[Kind] = Counter()
    changed = 0
    for result in results:
        if result.after is None or arguments.check:
            pass
        elif output or (arguments.in_place and result.changed):
            if not _write(result, output / result.relative if output else result.path):
                counts[Kind.ERROR] += 1
                continue
        elif result.changed:
            _print_diff(result)
        changed += result.changed
        for finding in result.findings:
            counts[finding.kind] += 1
            place = f"{result.path}:{finding.line}" if finding.line else result.path
            if not arguments.check or finding.kind in (Kind.LEFT, Kind.ERROR):
                say(f"{place}: {finding.kind.value}: {finding.message}")
            elif finding.kind is Kind.REWRITTEN:
                say(f"{place}: queue pipeline, which tfpipe can rewrite")

    remaining = counts[Kind.LEFT] + (counts[Kind.REWRITTEN] if arguments.check else 0)
    if arguments.check:
        say(f"{count(remaining, 'queue pipeline')} in {count(len(results), 'file')}.")
    else:
        say(_summary(arguments, changed, counts[Kind.REWRITTEN], counts[Kind.LEFT]))
    return BAD_INPUT if counts[Kind.ERROR] else FAILED if remaining else DONE


def _summary(arguments: argparse.Namespace, changed: int, rewritten: int, left: int) -> str:
    parts = (
        [] if arguments.compat_only else [f"{count(rewritten, 'pipeline')} rewritten, {left} left."]
    )
    if arguments.output:
        parts.append(f"{count(changed, 'file')} changed in the copy under {arguments.output}.")
    elif arguments.in_place:
        parts.append(f"{count(changed, 'file')} changed.")
    elif changed:
        parts.append("Nothing was written; use --in-place or --output DIR.")
    else:
        parts.append("Nothing to change.")
    if left:
        parts.append("To run a script with its queues, use --compat-only.")
    return " ".join(parts)


def _clash(results: "list[FileResult]", output: Path) -> str | None:
    """Why the copies cannot all be written, if one would replace a source or another copy."""
    owners = {os.path.realpath(result.path): result.path for result in results}
    sources = set(owners)
    for result in results:
        copy = os.path.realpath(output / result.relative)
        if copy in sources:
            return f"{result.path}: error: --output would overwrite {owners[copy]}; use --in-place"
        if owners.setdefault(copy, result.path) != result.path:
            advice = "name their common folder instead"
            return f"{result.path}: error: its copy would replace that of {owners[copy]}; {advice}"
    return None


def _write(result: "FileResult", target: Path) -> bool:
    from tfpipe.convert.write import write_atomically

    assert result.after is not None
    try:
        write_atomically(target, result.after, mode_of=result.path)
    except OSError as error:
        say(f"{target}: error: cannot write: {error.strerror}")
        return False
    return True


def _print_diff(result: "FileResult") -> None:
    """In the file's own bytes, so that `patch -p0` applies it."""
    assert result.before is not None and result.after is not None
    name = os.fsencode(result.path)
    before, after = result.before.splitlines(keepends=True), result.after.splitlines(keepends=True)
    lines = difflib.diff_bytes(difflib.unified_diff, before, after, name, name)
    unended = b"\n\\ No newline at end of file\n"
    diff = b"".join(line if line.endswith((b"\n", b"\r")) else line + unended for line in lines)
    if sys.stdout.isatty():
        from rich.console import Console
        from rich.syntax import Syntax

        text = diff.decode(errors="replace")
        Console().print(Syntax(text, "diff", theme="ansi_dark", word_wrap=True))
    else:
        sys.stdout.buffer.write(diff)
        sys.stdout.buffer.flush()
