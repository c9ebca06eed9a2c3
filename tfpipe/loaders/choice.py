"""Chooses the fastest way to make independent calls that is found to give their results."""

import enum
from dataclasses import dataclass, replace

from rich.filesize import decimal

from tfpipe.hardware import limits
from tfpipe.loaders import snapshot, trial
from tfpipe.loaders.calls import Failure, Job
from tfpipe.loaders.packing import Packed
from tfpipe.loaders.processes import SLOTS, Processes, WorkerDied
from tfpipe.loaders.trial import Trial

_TASK_S = 0.04  # beside which its sending is lost
_COPIES = 2  # of a task's results: the worker's own, and that in shared memory
_SENDING_S, _SENT_BYTES_PER_S = 200e-6, 2e9  # what a task costs the trainer
_NEARLY_ALL = 0.88  # of the most that threads could gain
_UNSEEDED = "its results follow from more than Python's and NumPy's seeds, so runs will not repeat"


class Way(enum.Enum):
    ONE_THREAD = "one thread"
    THREADS = "threads"
    PROCESSES = "processes"


@dataclass(frozen=True)
class Choice:
    workers: int
    task_size: int  # calls
    tasks_ahead: int
    way: Way | None = None  # until it has been measured
    held_bytes: int = 0
    drawn: frozenset[int] = frozenset()
    teams: tuple[int, ...] = ()
    warning: str | None = None

    def __str__(self) -> str:
        if self.way is None:
            return f"{self.workers} workers"
        if self.way is Way.ONE_THREAD:
            return "one thread"
        return "one process" if self.workers == 1 else f"{self.workers} {self.way.value}"


def make(
    job: Job,
    packed: Packed,
    found: Trial,
    workers: int,
    task_sizes: range | None,
    buffer_bytes: int,
) -> tuple[Choice, Processes | None]:
    """With the processes, ready for work, if they are the choice.

    With no `task_sizes`, a task is one call, and one thread means the thread that wants it.
    """
    choice = _within(buffer_bytes, found, workers, task_sizes)
    workers, may_draw = choice.workers, packed.may_draw or bool(found.drawn)
    sending_s = _SENDING_S / choice.task_size + found.size / _SENT_BYTES_PER_S
    # In the trainer, seeding borrows the user's generators, which no other thread should see.
    is_light = found.seconds < 2 * sending_s and not (may_draw and task_sizes)
    if is_light or (workers == 1 and not may_draw):
        return replace(choice, way=Way.ONE_THREAD), None
    # Threads share their generators, so they cannot seed each call.
    may_use_threads = found.repeats and not found.drawn and workers > 1
    if may_use_threads and not may_draw:  # noqa: SIM102
        if trial.worth_of_threads(job, found, workers) >= _NEARLY_ALL:
            return replace(choice, way=Way.THREADS), None
    pool = _started(packed, found, workers)
    if isinstance(pool, Processes):
        held = choice.held_bytes + snapshot.bytes_for(packed, workers)
        return replace(choice, way=Way.PROCESSES, held_bytes=held), pool
    are_safe = may_use_threads and trial.worth_of_threads(job, found, workers) > 0
    way = Way.THREADS if are_safe else Way.ONE_THREAD
    return replace(choice, way=way, warning=f"no processes, since {pool}"), None


def _within(buffer_bytes: int, found: Trial, workers: int, task_sizes: range | None) -> Choice:
    room = max(1, buffer_bytes // max(1, _COPIES * found.size))  # for this many calls
    wanted = min(round(_TASK_S / found.seconds), room // (workers * SLOTS))
    size = min(max(wanted, task_sizes[0]), task_sizes[-1]) if task_sizes else 1
    ahead = max(1, min(workers * SLOTS, room // size))
    return Choice(
        min(workers, ahead),
        size,
        ahead,
        held_bytes=_COPIES * found.size * size * ahead,
        drawn=found.drawn,
        teams=found.seeding.teams,
        warning=None if found.repeats else _UNSEEDED,
    )


def _started(packed: Packed, found: Trial, workers: int) -> Processes | str:
    """Or else the reason."""
    if packed.problem:
        return f"it holds what cannot be sent to one: {packed.problem}"
    if (needed := snapshot.bytes_for(packed, workers)) > limits.free_memory() / 2:
        return f"they would need {decimal(needed)} for what it holds"
    if not found.repeats and workers == 1:
        return "its results depend on earlier calls, or on a generator that cannot be seeded"
    pool = None
    try:
        pool = Processes(workers)
        pool.load(packed)
        problem = _difference(pool, found)
    except (OSError, WorkerDied) as error:
        problem = f"they could not be started: {error}"
    if pool is None or problem:
        if pool:
            pool.close()
        return str(problem)
    return pool


def _difference(pool: Processes, found: Trial) -> str | None:
    first = pool.run_on(0, found.calls, found.seeding)
    for result, expected in zip(first, found.results, strict=True):
        if isinstance(result, Failure) and not isinstance(expected, Failure):
            return f"it fails in one, with {result.summary}"
    if found.repeats and not trial.same(first, found.results):
        return (
            "it gives other results in one; if it hashes text or walks a set, set PYTHONHASHSEED "
            "for the job"
        )
    if not found.repeats and trial.same(first, pool.run_on(1, found.calls, found.seeding)):
        return (
            "its results depend on earlier calls, or on a generator that cannot be seeded, and "
            "its copies would repeat each other"
        )
    return None
