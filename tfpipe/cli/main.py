"""The `tfpipe` command."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version

from absl import flags
from absl.flags import argparse_flags

from tfpipe.cli import bench, cache, convert, profile, watch

_COMMANDS = [profile, convert, bench, watch, cache]


def make_parser() -> argparse.ArgumentParser:
    # The parser is absl's, so --flagfile works. No flag of an imported library is inherited.
    parser: argparse.ArgumentParser = argparse_flags.ArgumentParser(
        prog="tfpipe",
        description="Faster TensorFlow input pipelines that yield the same data.",
        inherited_absl_flags=flags.FlagValues(),
    )
    parser.add_argument("--version", action="version", version=f"tfpipe {version('tfpipe')}")
    commands = parser.add_subparsers(
        required=True, metavar="COMMAND", parser_class=argparse.ArgumentParser
    )
    for command in _COMMANDS:
        command.add_parser(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    own, passed_on = _split(list(sys.argv[1:] if argv is None else argv))
    arguments = make_parser().parse_args(own)
    arguments.passed_on = passed_on
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a file's name may be any bytes
    try:
        return int(arguments.run(arguments))
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as after `| head`; the flush at exit would fail too
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141


def _split(argv: list[str]) -> tuple[list[str], list[str]]:
    """Where a command runs the user's script, what follows `--` belongs to that script."""
    own = argv[: argv.index("--")] if "--" in argv else argv
    runs_a_script = own[:1] == ["profile"] or any(
        word.partition("=")[0] == "--verify" for word in own
    )
    return (own, argv[len(own) + 1 :]) if runs_a_script else (argv, [])
