import contextlib
import os
import signal
import subprocess
import tarfile
import tempfile
from io import BytesIO
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
os.environ.pop("TFPIPE_DISABLE", None)
os.environ["TFPIPE_DEBUG"] = "raise"  # or tfpipe would survive its own bugs, and hide them
os.environ["XDG_CACHE_HOME"] = os.path.join(tempfile.gettempdir(), f"tfpipe-tests-{os.getuid()}")

import pytest
import tensorflow as tf

from tests.datasets import write_shards
from tests.simulated_gpu import build

# A shell's background job ignores Ctrl-C, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# A second logical CPU stands in for a GPU. It must exist before the runtime starts.
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    return write_shards(tmp_path_factory.mktemp("records"))


@pytest.fixture
def first_release(tmp_path_factory):
    """A folder with that release's package. A script that lies in it imports that one."""
    command, root = ["git", "archive", "c650fa5", "tfpipe"], Path(__file__).parents[1]
    archive = subprocess.run(command, cwd=root, capture_output=True)
    if archive.returncode:
        pytest.skip("it needs the project's git history")
    with tarfile.open(fileobj=BytesIO(archive.stdout)) as files:
        files.extractall(folder := tmp_path_factory.mktemp("release"), filter="data")
    return folder


@pytest.fixture
def bugs_are_survived(monkeypatch):
    """As for a user."""
    monkeypatch.delenv("TFPIPE_DEBUG")


@pytest.fixture(autouse=True)
def no_trials(request, monkeypatch):
    """Which passes apply must not depend on the speed of the machine."""
    if "trials" not in request.fixturenames:
        monkeypatch.setattr("tfpipe.planner.trial.Trials.is_slower", lambda *pipelines: False)
        monkeypatch.setattr("tfpipe.passes.schedule.batch_draws._SMALLEST_BATCH", 1)
        monkeypatch.setattr("tfpipe.passes.schedule.batch_map._LONGEST_LOOPED_S", 600)
        monkeypatch.setattr("tfpipe.planner.plan.PROBE_S", 600)
        monkeypatch.setattr("tfpipe.kernels.worth._LEAST_SAVED", 0)
        monkeypatch.setattr("tfpipe.rewriting.compiling._PATIENCE_S", 600)
        monkeypatch.setattr("tfpipe.rewriting.disk_gain.why_none", lambda *arguments: None)


@pytest.fixture(autouse=True)
def no_seed_is_left():
    """A global seed would make every later test's random ops seeded, which changes their plans."""
    yield
    tf.random.set_seed(None)


@pytest.fixture
def trials():
    """Lets optimize time its rewrites."""


@pytest.fixture(params=["eager", "graph"])
def mode(request):
    with tf.Graph().as_default() if request.param == "graph" else contextlib.nullcontext():
        yield request.param


@pytest.fixture(scope="session")
def driver():
    """Pass it to `tests.commands.python`, and the child runs on the simulated GPU."""
    if not build.can_build():
        pytest.skip("the simulated GPU needs Linux and a C compiler")
    return build.built()
