"""One number for the places, sizes and modification times of some source files."""

import functools
import hashlib
import os
import stat
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

import tensorflow as tf

from tfpipe.hardware import storage

_REMOTE_THREADS = 32


class Stamps:
    def __init__(self) -> None:
        self._started_ns = time.time_ns()
        self._real_folder = functools.lru_cache(maxsize=65_536)(os.path.realpath)

    def of(self, names: Sequence[str], *, only_if_settled: bool = False) -> int | None:
        """None if a file is missing or, where asked, may have changed since this job read it."""
        facts = []
        for name in names:
            try:
                *known, changed_ns = self._remote(name) if "://" in name else self._local(name)
            except (OSError, ValueError, tf.errors.OpError):
                return None
            if only_if_settled and changed_ns > self._started_ns:
                return None
            facts.append(known)
        return int.from_bytes(hashlib.blake2b(ascii(facts).encode(), digest_size=7).digest())

    def of_each(self, groups: Sequence[Sequence[str]]) -> Iterable[int | None]:
        first = next((names[0] for names in groups if names), None)
        if first is None or len(groups) <= _REMOTE_THREADS or storage.is_local(first):
            return map(self.of, groups)
        with ThreadPoolExecutor(_REMOTE_THREADS) as pool:
            return list(pool.map(self.of, groups))

    def _local(self, name: str) -> tuple[str, int, int, int]:
        folder, base = os.path.split(name)
        status = os.lstat(path := os.path.join(self._real_folder(folder), base))
        if stat.S_ISLNK(status.st_mode):
            status = os.stat(path := os.path.realpath(path))
        if not stat.S_ISREG(status.st_mode):
            raise ValueError("a pipe or device gives other bytes each time")
        return path, status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def _remote(self, name: str) -> tuple[str, int, int, int]:
        if name.startswith("file://"):  # gfile rounds its time to a second
            return self._local(name.removeprefix("file://"))
        status = tf.io.gfile.stat(name)
        return name, status.length, status.mtime_nsec, status.mtime_nsec
