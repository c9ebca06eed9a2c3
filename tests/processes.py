"""Waits for processes that are not the test's own children."""

import time

import psutil


def survivors(processes, patience_s=20):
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
