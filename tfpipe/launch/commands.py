"""Keeps the commands that a script starts from changing files.

Another program cannot be redirected. So those that only read are run, the plain forms of mkdir,
rm, cp, mv and touch are done in the scratch folder, and the rest are skipped.
"""

import errno
import glob
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from tfpipe.launch.frames import OWN_CODE
from tfpipe.launch.scratch import Scratch

_ONLY_READS = re.compile(
    r"((/[\w.-]+)*/s?bin/)?"  # and not the user's `tools/cut`, or `DATA=pets/cat python x.py`
    r"(cat|cut|date|df|du|echo|free|getconf|grep|head|hostname|id|ls|lscpu|nproc|pwd|sleep"
    r"|tail|true|uname|wc|which|whoami|ldconfig -p|nvidia-smi($| -L| -q| --query\S*)"
    r"|git (describe|log|rev-parse|show)(?!.* --output))( .*)?"
)
_NEEDS_A_SHELL = re.compile(r"[<>`$()\n]|(?<!&)&(?!&)")


def restrict(scratch: Scratch, on_skip: Callable[[str], None]) -> None:
    system, start = os.system, subprocess.Popen.__init__

    def replacement(line: str, folder: Any = None) -> str | None:
        """The command to run instead of `line`, or None if `line` is harmless."""
        if not _NEEDS_A_SHELL.search(line):
            if all(_ONLY_READS.fullmatch(part.strip()) for part in re.split(r"&&|[;|]", line)):
                return None
            if folder is None and (steps := _file_steps(line)):
                try:
                    for program, paths in steps:
                        _FILE_COMMANDS[program](scratch, paths)
                except OSError:
                    return "false"
                return "true"
        on_skip(line)
        return "true"

    def run_in_shell(command: Any) -> int:
        return system(replacement(os.fsdecode(command)) or command)

    def popen(process: Any, args: Any, *more: Any, **options: Any) -> None:
        given = [args] if isinstance(args, str | bytes | os.PathLike) else args
        words = [os.fsdecode(word) for word in given]
        line = words[0] if options.get("shell") else shlex.join(words)
        # multiprocessing does not come this way, so its workers do start.
        is_own = words[0] == sys.executable and any(w.startswith(OWN_CODE) for w in words[1:3])
        if not is_own and (instead := replacement(line, options.get("cwd"))):
            words = [instead]
            options |= {"executable": None, "cwd": None, "env": None}
        start(process, words, *more, **options)

    os.system = run_in_shell
    subprocess.Popen.__init__ = popen  # type: ignore[assignment]
    # The other forms, and os.spawn*, call these.
    os.execv = os.execve = _refuse_to_exec  # type: ignore[assignment]


def _refuse_to_exec(program: Any, *args: Any, **kwargs: Any) -> NoReturn:
    """The new program would run with no guard at all."""
    raise PermissionError(errno.EACCES, "tfpipe does not let the script become", program)


def _file_steps(line: str) -> list[tuple[str, list[str]]] | None:
    steps = []
    for part in re.split(r"&&|;", line):
        try:
            program, *words = shlex.split(part)
        except ValueError:
            return None
        flags = [word for word in words if word.startswith("-")]
        if program not in _FILE_COMMANDS or "|" in part or set("".join(flags)) - set("-afprRv"):
            return None
        paths = [os.path.expanduser(word) for word in words if word not in flags]
        steps.append((program, [match for path in paths for match in glob.glob(path) or [path]]))
    return steps


def _mkdir(scratch: Scratch, paths: list[str]) -> None:
    for path in paths:
        scratch.make_folders(path)


def _rm(scratch: Scratch, paths: list[str]) -> None:
    for path in filter(os.path.lexists, paths):
        scratch.remove(path)


def _touch(scratch: Scratch, paths: list[str]) -> None:
    for path in paths:
        Path(path).touch()


def _cp(scratch: Scratch, paths: list[str]) -> None:
    for path in paths[:-1]:
        target = paths[-1]
        if os.path.isdir(target):
            target = os.path.join(target, os.path.basename(path.rstrip("/")))
        if os.path.isdir(path):
            shutil.copytree(path, target, dirs_exist_ok=True)
        else:
            shutil.copy(path, target)


def _mv(scratch: Scratch, paths: list[str]) -> None:
    for path in paths[:-1]:
        shutil.move(path, paths[-1])


_FILE_COMMANDS = {"mkdir": _mkdir, "rm": _rm, "touch": _touch, "cp": _cp, "mv": _mv}
