"""Tells the user's code from libraries and from tfpipe's own."""

import functools
import os
import sysconfig
from pathlib import Path

OWN_CODE = str(Path(__file__).parent) + os.sep

_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep


@functools.cache
def is_users(file: str) -> bool:
    if file.startswith(("<", OWN_CODE, _STANDARD_LIBRARY)) or "__autograph_generated" in file:
        return False
    return {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)
