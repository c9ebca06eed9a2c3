"""Converts the files that the user named, each in the light of the others."""

import ast
import functools
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tfpipe.convert import runnable
from tfpipe.convert.source import BadSource, Finding, Kind, check_syntax, convert_source

LARGEST_SOURCE_BYTES = 1_000_000


@dataclass(frozen=True)
class FileResult:
    path: Path
    relative: Path  # its place under --output
    before: bytes | None  # None if it could not be read
    after: bytes | None
    findings: tuple[Finding, ...]

    @property
    def changed(self) -> bool:
        return self.after != self.before


@dataclass(frozen=True)
class _Parsed:
    source: bytes
    is_tensorflow_1: bool
    imports: frozenset[str]  # the last part of each module's name


def convert_paths(
    paths: Sequence[Path], *, compat_only: bool = False, skip: Path | None = None
) -> list[FileResult]:
    """Changes nothing on disk. Folders are searched for Python files, except the folder `skip`."""
    found: dict[Path, tuple[Path, Path]] = {}
    for path in paths:
        for file in _python_files(path, skip):
            relative = file.relative_to(path) if file != path else Path(path.name)
            found.setdefault(Path(os.path.realpath(file)), (file, relative))
    parsed = {file: _parse(file) for file, _ in found.values()}
    good = {file: outcome for file, outcome in parsed.items() if isinstance(outcome, _Parsed)}
    old_style = _tensorflow_1_files(good)

    results = []
    for file, relative in found.values():
        outcome = parsed[file]
        if not isinstance(outcome, _Parsed):
            results.append(FileResult(file, relative, None, None, (outcome,)))
            continue
        try:
            conversion = convert_source(
                outcome.source,
                is_tensorflow_1=file in old_style,
                compat_only=compat_only,
                outside_user=functools.partial(_outside_user, file, good),
            )
        except BadSource as error:
            results.append(FileResult(file, relative, None, None, (error.finding,)))
        else:
            after, findings = conversion.source, conversion.findings
            results.append(FileResult(file, relative, outcome.source, after, findings))
    return results


def _python_files(path: Path, skip: Path | None) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    unreadable: list[OSError] = []
    for folder, subfolders, names in os.walk(path, onerror=unreadable.append):
        subfolders[:] = sorted(n for n in subfolders if not _is_skipped(Path(folder, n), skip))
        yield from (Path(folder, n) for n in sorted(names) if n.lower().endswith(".py"))
    yield from (Path(error.filename) for error in unreadable)  # to be reported


def _is_skipped(folder: Path, skip: Path | None) -> bool:
    is_environment = any(os.path.exists(folder / sign) for sign in ("pyvenv.cfg", "conda-meta"))
    is_output = skip is not None and folder.resolve() == skip.resolve()
    return folder.name.startswith(".") or is_environment or is_output


def _parse(file: Path) -> _Parsed | Finding:
    try:
        with file.open("rb") as stream:
            source = stream.read(LARGEST_SOURCE_BYTES + 1)
        if len(source) > LARGEST_SOURCE_BYTES:
            raise BadSource(None, f"larger than the limit of {LARGEST_SOURCE_BYTES:,} bytes")
        if file.suffix.lower() == ".ipynb":
            raise BadSource(None, "a notebook; export it as a .py file first")
        tree = check_syntax(source)
    except OSError as error:
        return Finding(Kind.ERROR, None, error.strerror or str(error))
    except BadSource as error:
        return error.finding
    imports: set[str] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = [getattr(node, "module", None) or "", *(alias.name for alias in node.names)]
            imports.update(name.rpartition(".")[2] for name in names)
    return _Parsed(source, runnable.is_tensorflow_1(tree), frozenset(imports))


def _module_name(file: Path) -> str:
    return file.absolute().parent.name if file.stem == "__init__" else file.stem


def _tensorflow_1_files(files: dict[Path, _Parsed]) -> set[Path]:
    """Those that use old names, and those that they import.

    A helper may use only names that still exist, such as `tf.nn.dropout`, in their old sense.
    """
    by_name: dict[str, list[Path]] = {}
    for file in files:
        by_name.setdefault(_module_name(file), []).append(file)
    found = {file for file, parsed in files.items() if parsed.is_tensorflow_1}
    pending = list(found)
    while pending:
        importer = pending.pop()
        for name in files[importer].imports:
            named = by_name.get(name, [])
            for file in [file for file in named if file.parent == importer.parent] or named:
                if file not in found:
                    found.add(file)
                    pending.append(file)
    return found


def _outside_user(file: Path, named: dict[Path, _Parsed], function: str) -> str | None:
    """A file, named or beside `file`, that imports it and mentions `function`."""
    mention = re.compile(rf"(?<!def )\b{re.escape(function)}\b".encode())
    for other in dict.fromkeys([*named, *sorted(file.parent.glob("*.py"))]):
        parsed = named.get(other) or _parse(other)
        imports_it = isinstance(parsed, _Parsed) and _module_name(file) in parsed.imports
        if other != file and imports_it and mention.search(other.read_bytes()):
            return str(other)
    return None
