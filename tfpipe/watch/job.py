"""The CPU time and disk reads of a process and its children, from one moment to the next."""

import statistics
import time
from contextlib import suppress
from dataclasses import dataclass

import psutil

from tfpipe.hardware import processes


@dataclass(frozen=True)
class Usage:
    """Rates are over the time since the reading before. None means that the system will not say."""

    seconds: float
    pids: frozenset[int]
    cores: float
    busiest_thread: float | None  # as a share of one core
    read_bytes_per_s: float | None
    disk_wait_share: float | None  # of the moments at which any thread was found waiting
    memory_bytes: int


class Job:
    """Raises psutil.NoSuchProcess, or psutil.AccessDenied if not even its CPU time is shown."""

    def __init__(self, pid: int) -> None:
        self._root = psutil.Process(pid)
        if self._root.status() == psutil.STATUS_ZOMBIE:
            raise psutil.ZombieProcess(pid)
        self._root.cpu_times()
        self.name: str = self._root.name()
        self._members = {self._root}
        self._cpu, self._reads = processes.Growth(), processes.Growth()
        self._thread_seconds: dict[tuple[int, int], float] = {}  # by process and thread
        self._looks: list[bool] = []
        self._then = time.monotonic()
        self.read()

    def read(self) -> Usage | None:
        """None once the job has ended. Children that outlive their parent still count."""
        # tfpipe may be a child of the shell that it watches.
        self._members = processes.family(self._root, self._members) - {psutil.Process()}
        if not self._members:
            return None
        now = time.monotonic()
        cpu_seconds, memory, read_bytes = 0.0, 0, []
        threads: dict[tuple[int, int], float] = {}
        for process in self._members:
            with suppress(psutil.Error), process.oneshot():
                cpu_seconds += processes.cpu_seconds(process.cpu_times())
                memory += process.memory_info().rss
                for thread in process.threads():
                    threads[process.pid, thread.id] = thread.user_time + thread.system_time
            with suppress(psutil.Error, AttributeError):  # macOS has no such counters
                read_bytes.append(process.io_counters().read_bytes)

        seconds, self._then = max(now - self._then, 1e-3), now
        earlier, self._thread_seconds = self._thread_seconds, threads
        self.look_for_disk_wait()
        looks, self._looks = self._looks, []
        worked = [total - earlier.get(ids, 0) for ids, total in threads.items()]
        return Usage(
            seconds,
            pids=frozenset(process.pid for process in self._members),
            # A child that is not waited for takes its count with it, but the threads still tell.
            cores=max(self._cpu.to(cpu_seconds), sum(worked)) / seconds,
            busiest_thread=min(1.0, max(worked) / seconds) if worked else None,
            read_bytes_per_s=self._reads.to(sum(read_bytes)) / seconds if read_bytes else None,
            disk_wait_share=statistics.fmean(looks) if psutil.LINUX else None,
            memory_bytes=memory,
        )

    @property
    def thread_ids(self) -> list[int]:
        return [thread_id for _, thread_id in self._thread_seconds]

    def look_for_disk_wait(self) -> None:
        """Linux keeps no total of this by default, so it is sampled."""
        self._looks.append(
            psutil.LINUX and any(_waits_on_disk(*ids) for ids in self._thread_seconds)
        )


def _waits_on_disk(pid: int, thread_id: int) -> bool:
    """psutil can only ask for a thread as a process, which adds up all its siblings each time."""
    try:
        with open(f"/proc/{pid}/task/{thread_id}/stat", "rb") as stat:
            return stat.read().rpartition(b") ")[2].startswith(b"D")
    except OSError:
        return False
