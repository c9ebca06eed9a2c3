"""The `tfpipe` command."""

import argparse
from collections.abc import Sequence
from importlib.metadata import version

from absl import flags
from absl.flags import argparse_flags

from tfpipe.cli import convert

_COMMANDS = [convert]


def main(argv: Sequence[str] | None = None) -> int:
    # The parser is absl's, so --flagfile works. No flag of an imported library is inherited.
    parser = argparse_flags.ArgumentParser(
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
    arguments = parser.parse_args(argv)
    try:
        return int(arguments.run(arguments))
    except KeyboardInterrupt:
        return 130
