"""A real dispatcher and workers on this machine, started by the scripts in docs/scaling.md."""

import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from tfpipe.pipeline import dispatcher

_DOC = Path(__file__).parents[1] / "docs/scaling.md"


def free_port():
    with socket.create_server(("localhost", 0)) as server:
        return server.getsockname()[1]


class Cluster:
    def __init__(self):
        self.processes, self.port = {}, free_port()
        self.service = f"grpc://localhost:{self.port}"
        self._start("dispatcher.py", self.port)

    def _start(self, script, *arguments):
        code = re.search(rf"```python\n(# {script}.*?)```", _DOC.read_text(), re.DOTALL)[1]
        command = [sys.executable, "-c", code, *map(str, arguments)]
        self.processes[arguments[-1]] = subprocess.Popen(command, stderr=subprocess.DEVNULL)

    def add_worker(self, port=None):
        self._start("worker.py", f"localhost:{self.port}", "localhost", port := port or free_port())
        return port

    def kill(self, port):
        self.processes[port].kill()
        self.processes[port].wait()

    def wait_for(self, workers):
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline:
            with suppress(ConnectionError):
                found = dispatcher.contact(self.service)
                if len(found.workers) - len(found.silent_workers) >= workers:
                    return
            time.sleep(0.2)
        raise TimeoutError("the workers did not start")


@contextmanager
def running(workers):
    cluster = Cluster()
    try:
        cluster.workers = [cluster.add_worker() for _ in range(workers)]
        cluster.wait_for(workers)
        yield cluster
    finally:
        for port in cluster.processes:
            cluster.kill(port)
