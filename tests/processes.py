"""Starts real processes, and waits for them to end."""

import subprocess
import sys
import time

import psutil


def piped_python(code):
    pipe = subprocess.PIPE
    return subprocess.Popen([sys.executable, "-c", code], stdin=pipe, stdout=pipe, bufsize=0)


def survivors(processes, patience_s):
    deadline = time.monotonic() + patience_s
    while (alive := list(filter(_lives, processes))) and time.monotonic() < deadline:
        time.sleep(0.05)
    return alive


def _lives(process):
    """An orphan that has ended is a zombie until init reaps it, which may be at any moment."""
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
