"""The CPU time and disk reads of a process and its children, from one moment to the next."""

import statistics
import time
from contextlib import suppress
from dataclasses import dataclass

import psutil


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


class _Growth:
    """How much a total over the job's processes has grown.

    When a child ends, its count passes to its parent, perhaps one reading late. So a fall is set
    against the next reading. It is then forgotten, since an orphan's count never comes back.
    """

    def __init__(self) -> None:
        self._total: float | None = None
        self._owed = 0.0

    def to(self, total: float) -> float:
        change = 0.0 if self._total is None else total - self._total
        growth = max(0.0, change - self._owed)
        self._total, self._owed = total, max(0.0, -change)
        return growth


class Job:
    """Raises psutil.NoSuchProcess, or psutil.AccessDenied if not even its CPU time is shown."""

    def __init__(self, pid: int) -> None:
        self._root = psutil.Process(pid)
        if self._root.status() == psutil.STATUS_ZOMBIE:
            raise psutil.ZombieProcess(pid)
        self._root.cpu_times()
        self.name: str = self._root.name()
        self._members = {self._root}
        self._cpu, self._reads = _Growth(), _Growth()
        self._thread_seconds: dict[tuple[int, int], float] = {}  # by process and thread
        self._looks: list[bool] = []
        self._then = time.monotonic()
        self.read()

    def read(self) -> Usage | None:
        """None once the job has ended. Children that outlive their parent still count."""
        self._members = self._living()
        if not self._members:
            return None
        now = time.monotonic()
        cpu_seconds, memory, read_bytes = 0.0, 0, []
        threads: dict[tuple[int, int], float] = {}
        for process in self._members:
            with suppress(psutil.Error), process.oneshot():
                times = process.cpu_times()
                cpu_seconds += (
                    times.user + times.system + times.children_user + times.children_system
                )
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

    def _living(self) -> set[psutil.Process]:
        """With the ended children whose counts their parent has not yet taken over."""
        found: set[psutil.Process] = set()
        for process in sorted(self._members, key=lambda member: member is not self._root):
            with suppress(psutil.Error):
                alive = process not in found and process.is_running()
                if alive and process.status() != psutil.STATUS_ZOMBIE:
                    found |= {process, *process.children(recursive=True)}
        return found - {psutil.Process()}  # tfpipe may be a child of the shell that it watches


def _waits_on_disk(pid: int, thread_id: int) -> bool:
    """psutil can only ask for a thread as a process, which adds up all its siblings each time."""
    try:
        with open(f"/proc/{pid}/task/{thread_id}/stat", "rb") as stat:
            return stat.read().rpartition(b") ")[2].startswith(b"D")
    except OSError:
        return False
