"""Reads a result that `tfpipe bench --json FILE` saved."""

import json
import math
from pathlib import Path
from typing import Any

from tfpipe.bench.outcome import FORMAT, FORMAT_VERSION, BadInput

_REMEDY = "save one with `tfpipe bench --json FILE`"


def load(path: Path) -> dict[str, Any]:
    """Raises BadInput. What it returns is safe to read below."""
    try:
        document = json.loads(path.read_bytes())  # which allows a BOM, and PowerShell's UTF-16
    except OSError as error:
        raise BadInput(str(error.strerror), path) from None
    except (ValueError, RecursionError) as error:
        line = f" (line {error.lineno})" if isinstance(error, json.JSONDecodeError) else ""
        raise BadInput(f"this is not valid JSON{line}; {_REMEDY}", path) from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise BadInput(f"this is not a result of tfpipe bench; {_REMEDY}", path)
    version = document.get("format_version")
    if type(version) is not int or version < 1:
        raise BadInput(f"its format_version is missing or malformed; {_REMEDY}", path)
    if version > FORMAT_VERSION:
        cause = f"its format is version {version}, and this tfpipe reads up to {FORMAT_VERSION}"
        raise BadInput(f"{cause}; upgrade tfpipe, or run tfpipe bench again", path)
    for part, read in {"disk": disk, "decode": images_per_s, "bandwidth": link}.items():
        try:
            read(document)
        except (LookupError, TypeError, ValueError, OverflowError):
            raise BadInput(f'its "{part}" part is malformed; {_REMEDY}', path) from None
    return document


def _rate(value: Any) -> float:
    if isinstance(value, bool) or not 0 < value < math.inf:
        raise ValueError(value)
    return float(value)


def disk(baseline: dict[str, Any]) -> tuple[float, float] | None:
    """Bytes per second in sequence, and small files per second at best."""
    if (found := baseline.get("disk")) is None:
        return None
    files_per_s = max(_rate(reads["reads_per_s"]) for reads in found["small_files"])
    return _rate(found["sequential"]["mb_per_s"]) * 1e6, files_per_s


def images_per_s(baseline: dict[str, Any]) -> float | None:
    found = baseline.get("decode")
    return None if found is None else _rate(found["all_cores"]["median"])


def link(baseline: dict[str, Any]) -> dict[str, float] | None:
    """Bytes per second to the slowest GPU, from "pinned" and from "pageable" memory."""
    if not (gpus := baseline.get("bandwidth")):
        return None
    return {
        kind: min(_rate(gpu["transfer"][kind]["to_device"]["median"]) for gpu in gpus) * 1e9
        for kind in ("pinned", "pageable")
    }
