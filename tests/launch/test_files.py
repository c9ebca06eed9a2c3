"""The `run` fixture checks that no real file has changed."""

import pytest

from tfpipe.launch.messages import Skipped
from tfpipe.launch.process import ScriptError


def test_the_script_sees_its_own_changes(run, project):
    (project / "link").symlink_to("out/old.txt")
    source = """
        import bz2, glob, logging, os, pathlib, shutil, sqlite3, tempfile
        import h5py, numpy as np
        open("link", "w").write("through a link")
        assert open("out/old.txt").read() == "through a link"
        shutil.rmtree("out")
        assert not os.path.exists("out/old.txt") and not os.path.exists("out")
        os.makedirs("out/deep")
        logging.basicConfig(filename="log.txt", format="%(message)s")
        logging.error("second")
        pathlib.Path("out/deep/a.part").write_text("a")
        os.rename("out/deep/a.part", "out/deep/a.txt")
        os.rename("out/deep", "out/moved")
        shutil.copy2("train.py", os.path.abspath("out"))
        os.chmod("train.py", 0o600)
        np.save("out/array.npy", [1, 2])
        np.arange(3).tofile("out/raw")
        with bz2.open("out/packed", "wb") as packed, h5py.File("out/h5", "w") as h5:
            h5["x"] = packed.write(b"x")
        sqlite3.connect("out/db").execute("create table t (x)")
        sqlite3.connect(database="out/db").execute("select x from t")
        with tempfile.TemporaryDirectory(dir=".") as folder:
            tempfile.NamedTemporaryFile(dir=folder).close()
        os.symlink(os.path.abspath("log.txt"), "out/latest")
        open("out/latest", "a").write("third")
        os.remove("link")
        os.chdir("out/moved")
        open("b.txt", "x").close()
        os.chdir(os.path.dirname(__file__))
        result = (
            sorted(os.listdir()), sorted(glob.glob("**/*.txt", recursive=True)),
            open("log.txt").read().split(), np.load("out/array.npy").tolist(),
            sum(len(files) for _, _, files in os.walk("out")),
        )
    """
    assert run(source) == [
        (
            ["log.txt", "out", "train.py"],
            ["log.txt", "out/moved/a.txt", "out/moved/b.txt"],
            ["first", "second", "third"],
            [1, 2],
            9,
        )
    ]


def test_errors_are_those_of_the_real_files(run):
    source = """
        import os
        result = []
        for act in ["os.mkdir('out')", "os.rmdir('out')", "os.remove('out')", "open('no/x', 'w')",
                    "open('log.txt', 'x')", "os.remove('log.txt'); open('log.txt')"]:
            try:
                exec(act)
            except OSError as error:
                result.append(error.strerror)
    """
    exists, missing = "File exists", "No such file or directory"
    expected = [exists, "Directory not empty", "Is a directory", missing, exists, missing]
    assert run(source) == [expected]


def test_a_write_that_cannot_be_redirected_is_refused(run):
    with pytest.raises(ScriptError, match="PermissionError"):
        run("import io; io.FileIO('log.txt', 'w')")


def test_commands_are_run_imitated_or_skipped(run):
    source = """
        import os, subprocess
        os.system("rm -rf out/* && mkdir -p out/a/b")
        subprocess.check_call(["cp", "log.txt", "out/a"])
        os.system("echo gone > log.txt")
        subprocess.run("find . -delete", shell=True)
        result = sorted(os.listdir("out") + os.listdir("out/a")), os.popen("cat log.txt").read()
    """
    skipped = [Skipped("echo gone > log.txt"), Skipped("find . -delete")]
    assert run(source) == [*skipped, (["a", "b", "log.txt"], "first\n")]


@pytest.mark.parametrize(
    "command", ["DATA=pets/cat rm log.txt", "tools/cut log.txt", "git log --output=log.txt"]
)
def test_a_command_that_only_looks_harmless_is_skipped(run, command):
    assert run(f"import os; os.system({command!r})") == [Skipped(command), None]


def test_the_script_cannot_become_another_program(run):
    with pytest.raises(ScriptError, match="PermissionError"):
        run("import os; os.execlp('rm', 'rm', 'log.txt')")


def test_tensorflow_writes_to_the_scratch_and_reads_from_it(run, project):
    (project / "data").mkdir()
    (project / "data" / "real.txt").write_text("real\n")
    source = """
        import os
        import tensorflow.compat.v1 as tf
        tf.disable_v2_behavior()
        tf.gfile.DeleteRecursively("out")
        assert not tf.gfile.Exists("out/old.txt")
        tf.gfile.MakeDirs("out")
        with tf.gfile.GFile("data/made.txt", "w") as text:
            text.write("made\\n")
        tf.gfile.Copy("data/made.txt", "log.txt", overwrite=True)
        with tf.python_io.TFRecordWriter("out/records") as writer:
            writer.write(b"record")
        lines = tf.data.TextLineDataset(tf.matching_files("data/*.txt"))
        both = lines.concatenate(tf.data.TFRecordDataset("out/records")).batch(9)
        number = tf.Variable(1)
        with tf.Session() as session:
            session.run(number.assign(7))
            tf.summary.FileWriter("out", session.graph).close()
            session.run(tf.write_file("out/written", "x"))
            for sharded in (False, True):
                saver = tf.train.Saver(sharded=sharded)
                saver.save(session, "out/model", global_step=int(sharded))
            session.run(number.initializer)
            saver.restore(session, tf.train.latest_checkpoint("out"))
            result = (
                sorted(session.run(tf.data.make_one_shot_iterator(both).get_next())),
                session.run(number), tf.train.load_variable("out", "Variable"),
                len(tf.gfile.Glob("out/events*")), open("log.txt").read(),
                "written" in tf.gfile.ListDirectory("out"),
            )
    """
    assert run(source) == [([b"made", b"real", b"record"], 7, 7, 1, "made\n", True)]
