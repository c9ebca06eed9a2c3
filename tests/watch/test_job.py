"""Real processes. Amounts of work are compared, never speeds."""

import select
import time

import pytest

from tests.processes import piped_python
from tfpipe.watch.job import Job

# Short-lived workers, each of which ends between two readings. It prints their CPU time.
WORKERS = """
import os, subprocess, sys
input()
for _ in range(8):
    work = 'import time\\nwhile time.process_time() < 0.15: pass'
    subprocess.run([sys.executable, '-c', work])
print(sum(os.times()[:4]), flush=True)
input()
"""


def test_children_count_once_whether_they_run_or_have_ended():
    with piped_python(WORKERS) as process:
        job, usages = Job(process.pid), []
        process.stdin.write(b"\n")
        while not select.select([process.stdout], [], [], 0.1)[0]:
            usages.append(job.read())
        printed = process.stdout.readline()
        time.sleep(0.1)
        usages.append(job.read())
        process.stdin.write(b"\n")
    assert sum(u.cores * u.seconds for u in usages) == pytest.approx(float(printed), abs=0.2)
    assert job.read() is None


def test_a_child_that_outlives_its_parent_is_still_watched():
    child = "import subprocess, sys; subprocess.Popen([sys.executable, '-c', 'input()'])"
    with piped_python(f"{child}; print(flush=True); import time; time.sleep(60)") as process:
        process.stdout.readline()
        job = Job(process.pid)
        process.kill()
        process.wait()
        assert len(job.read().pids - {process.pid}) == 1
        process.stdin.write(b"\n")
