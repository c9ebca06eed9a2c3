import signal
import subprocess
import sys
import time

import psutil
import pytest

from tests.processes import survivors
from tfpipe.launch.process import ScriptError, launch


def test_the_script_runs_as_python_would_run_it(run, project):
    (project / "random.py").write_text("raise SystemExit('this must not replace ours')")
    source = "import os, sys; result = __name__, __file__, sys.argv, sys.path[0], os.getcwd()"
    expected = "__main__", f"{project}/train.py", ["train.py", "-x"], str(project), str(project)
    assert run(source, "-x") == [expected]


@pytest.mark.parametrize("module", ["pack", "pack.__main__"])
def test_a_module_runs_as_python_m_would_run_it(run, project, module):
    main, helper = project / "pack" / "__main__.py", project / "pack" / "helper.py"
    main.parent.mkdir()
    (main.parent / "__init__.py").touch()
    main.write_text("print 'Python 2'")
    helper.write_text("print 'Python 2'")
    source = b"import sys; from . import helper; result = __name__, sys.argv, helper.value"
    sources = {main: source, helper: b"value = 3"}
    assert run("", "-x", sources=sources, module=module) == [("__main__", [str(main), "-x"], 3)]


@pytest.mark.parametrize(
    ("module", "cause"),
    [("nowhere", "No module named nowhere"), ("out", "'out' is a package and cannot be")],
)
def test_a_missing_module_is_named(run, module, cause):
    with pytest.raises(ScriptError, match=cause):
        run("", module=module)


def test_sources_replace_files_under_their_own_names(run, project):
    (project / "helper.py").write_text("print 'Python 2'")
    (project / "plain.py").write_text("value = 3")
    script = b"""import helper, inspect, linecache, plain
linecache.updatecache(helper.__file__)  # as AutoGraph does
result = helper.f() + plain.value, helper.__file__, inspect.getsource(helper.f)"""
    sources = {project / "helper.py": b"def f(): return 2\n", project / "train.py": script}
    expected = 5, f"{project}/helper.py", "def f(): return 2\n"
    assert run("print 'also'", sources=sources) == [expected]


@pytest.mark.parametrize(
    ("source", "cause", "detail"),
    [
        ("def f():\n  1 / 0\nf()", "it raised ZeroDivisionError at train.py:2", "1 / 0"),
        ("print 'x'", "it raised SyntaxError", "line 1"),
        ("import argparse as a; a.ArgumentParser().error('no --data')", "status 2", "no --data"),
        ("raise SystemExit('no data')", "it exited: no data", ""),
        ("import os; print('bye'); os.kill(os.getpid(), 9)", "it was killed", "bye"),
        ("import os; os._exit(3)", "abruptly with status 3", ""),
        ("import time\ntime.sleep(99)", "it did nothing for 1 s", "time.sleep(99)"),
    ],
)
def test_a_failure_is_told_in_the_scripts_own_terms(run, source, cause, detail):
    with pytest.raises(ScriptError) as error:
        run(source, idle_s=1 if "sleep" in source else 60)
    assert cause in error.value.cause and detail in error.value.detail
    assert "tfpipe" not in error.value.detail


def test_a_busy_script_is_given_up_on(job, tmp_path):
    with launch(job("while True: pass"), tmp_path) as child:
        next(child.messages())
        with pytest.raises(ScriptError, match=r"still busy after 0\.5 s"):
            next(child.messages(silent_s=0.5))


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_child_outlives_the_parent(job, tmp_path, ending):
    # A parent that is killed cannot look for a worker that has left the process group.
    start = "getpid" if ending == signal.SIGKILL else "setsid"
    work = job(f"""
        import multiprocessing, os, time
        if __name__ == "__main__":
            spawned = multiprocessing.get_context("spawn").Pool(1)
            forked = multiprocessing.get_context("fork").Pool(1, os.{start})
            forked.apply(os.getpid)
            forked.apply_async(time.sleep, [99])
            os.fork()
            time.sleep(99)
    """)
    parent = f"""
import signal
from pathlib import Path, PosixPath
from tfpipe.launch.messages import Job
from tfpipe.launch.process import launch
signal.signal(signal.SIGINT, signal.default_int_handler)
with launch({work!r}, Path({str(tmp_path)!r})) as child:
    list(child.messages())"""
    process = psutil.Popen([sys.executable, "-c", parent], stderr=subprocess.DEVNULL)
    while len(children := process.children(recursive=True)) < 5:  # with a resource tracker
        assert process.poll() is None
        time.sleep(0.05)
    process.send_signal(ending)
    process.wait()
    assert survivors(children, patience_s=0.5) == []
    assert (tmp_path / "child").exists() == (ending == signal.SIGKILL)
