"""Real processes. Amounts of work are compared, never speeds."""

import time

import pytest

from tests.processes import piped_python
from tfpipe.hardware import processes, sampler

# Its worker prints its CPU time. The job says when it has waited for the worker.
JOB = """
import subprocess, sys
work = 'import time\\nwhile time.process_time() < 0.5: pass\\nprint(time.process_time()); input()'
print(flush=True), input()
subprocess.run([sys.executable, '-Suc', work])
print(flush=True), input()
"""


@pytest.fixture(params=[0, 0.008, 0.012, 0.1], ids=["at once", "late", "later", "at the end"])
def search_cost(request, monkeypatch):
    """As on a machine with many processes: the dearer the search, the later a worker is found."""
    family = processes.family

    def costly(root, known):
        until = time.thread_time() + request.param
        while time.thread_time() < until:
            pass
        return family(root, known)

    monkeypatch.setattr(processes, "family", costly)


@pytest.mark.parametrize("ends", [False, True], ids=["lives on", "ends"])
def test_a_workers_cpu_time_counts_whole_and_when_it_was_spent(search_cost, ends):
    samples = []
    with piped_python(JOB) as job:

        def go_on():
            job.stdin.write(b"\n")
            return job.stdout.readline()

        job.stdout.readline()
        with sampler.sampling(job.pid, {}, samples):
            time.sleep(0.3)
            born = time.monotonic()
            used_s = float(go_on())
            if ends:
                go_on()
        if not ends:
            go_on()
        job.stdin.write(b"\n")

    ticks_s = 0.05
    assert sum(map(_worked_s, samples)) == pytest.approx(used_s, abs=ticks_s)
    assert sum(_worked_s(s) for s in samples if s.end < born) < ticks_s
    assert all(_worked_s(s) < s.allowed_cores * (s.end - s.start) + ticks_s for s in samples)


def _worked_s(sample):
    return sample.worker_cores * (sample.end - sample.start)
