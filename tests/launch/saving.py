"""Resumes from what is in the current folder, saves in every way, and reads it all back.

The first run is unguarded, and leaves what the guarded one must not change.
"""

import glob
import importlib.util
import os
import sys

import keras
import numpy as np
import tensorflow as tf
import tf_keras

VALUE = int(sys.argv[1])
v1 = tf.compat.v1
result = {}


def note(function):
    result[function.__name__] = function()


def numbers(dataset):
    return [int(number) for number in dataset.as_numpy_iterator()]


def events(folder):
    return len(glob.glob(f"{folder}/**/events*", recursive=True))


@note
def checkpoints():
    checkpoint = tf.train.Checkpoint(number=(number := tf.Variable(0)))
    manager = tf.train.CheckpointManager(checkpoint, "managed", max_to_keep=1)
    manager.restore_or_initialize()
    seen = [int(number)]
    number.assign(VALUE)
    manager.save()
    checkpoint.write("plain")
    checkpoint.write("async", tf.train.CheckpointOptions(enable_async=True))
    checkpoint.sync()
    tf.function(lambda: checkpoint.write("traced"))()
    for prefix in (manager.latest_checkpoint, "plain", "async", "traced"):
        number.assign(0)
        checkpoint.read(prefix)
        seen.append(int(number))
    return seen, sorted(glob.glob("managed/*.index"))


@note
def saved_model():
    module = tf.Module()
    module.number = tf.Variable(VALUE)
    module.get = tf.function(module.number.read_value, input_signature=[])
    for folder in ("exported", f"exported-{VALUE}"):
        tf.saved_model.save(module, folder)
    loaded = [tf.saved_model.load(folder) for folder in ("exported", f"exported-{VALUE}")]
    return [int(each.get()) for each in loaded]


@note
def keras_models():
    seen = []
    for library, ends in [(keras, ["keras", "h5"]), (tf_keras, ["keras", "h5", "tf"])]:
        name, hooks = library.__name__, library.callbacks
        os.makedirs(name, exist_ok=True)
        dense = library.layers.Dense(1, bias_initializer=library.initializers.Constant(VALUE))
        model = library.Sequential([library.Input([1]), dense])
        model.compile(library.optimizers.SGD(0.0), "mse")
        callbacks = [
            hooks.ModelCheckpoint(f"{name}/best.keras"),
            hooks.BackupAndRestore(f"{name}/backup"),
            hooks.CSVLogger(f"{name}/log.csv", append=True),
        ]
        if importlib.util.find_spec("tensorboard"):  # TensorFlow no longer brings it along
            callbacks.append(
                hooks.TensorBoard(f"{name}/board", profile_batch=int(library is keras))
            )
        model.fit(np.ones((4, 1)), np.ones(4), batch_size=2, callbacks=callbacks, verbose=0)
        model.save_weights(f"{name}/only.weights.h5")
        model.load_weights(f"{name}/only.weights.h5")
        for end in ends:
            model.save(f"{name}/model.{end}")
        for file in ["best.keras", *(f"model.{end}" for end in ends)]:
            loaded = library.models.load_model(f"{name}/{file}", compile=False)
            seen.append(int(loaded.get_weights()[1][0]))
    return set(seen), len(np.loadtxt("keras/log.csv", str)) - 1


@note
def summaries():
    with tf.summary.create_file_writer("board", filename_suffix=str(VALUE)).as_default():
        tf.function(lambda: tf.summary.write("loss", 1.0, step=0))()
    with tf.profiler.experimental.Profile("board"):
        tf.ones(1)
    tf.print(VALUE, output_stream="file://printed.txt")
    tf.io.write_file("written.txt", str(VALUE))
    return events("board"), int(tf.io.read_file("written.txt")), np.loadtxt("printed.txt").tolist()


@note
def datasets():
    data = tf.data.Dataset.range(VALUE, VALUE + 2)
    result["held"] = unfinished = iter(data.repeat().cache(f"partial-{VALUE}"))
    next(unfinished)
    data.save("saved")
    os.makedirs("records", exist_ok=True)
    with tf.io.TFRecordWriter(f"records/{VALUE}") as writer:
        writer.write(str(VALUE))
    return [
        numbers(data.cache("cache")),
        numbers(data.cache(f"cache-{VALUE}")),
        numbers(tf.data.Dataset.range(0).cache(f"cache-{VALUE}")),
        numbers(data.snapshot("snapshots")),
        numbers(tf.data.Dataset.load("saved")),
        numbers(tf.data.TFRecordDataset(f"records/{VALUE}")),
        numbers(tf.data.TFRecordDataset(tf.data.Dataset.list_files("records/*", shuffle=False))),
    ]


@note
def sessions():
    v1.disable_eager_execution()  # a Supervisor has threads of its own
    seen = []
    for kind in ("supervised", "monitored"):
        with tf.Graph().as_default():
            step = v1.train.get_or_create_global_step()
            data = v1.data.Dataset.range(1, 3).cache(f"{kind}-{VALUE}")
            advance = step.assign_add(v1.data.make_one_shot_iterator(data).get_next())
            v1.summary.scalar("step", step)
            saver = v1.train.Saver(max_to_keep=1, sharded=kind == "monitored")
            if kind == "supervised":
                supervisor = v1.train.Supervisor(logdir=kind, saver=saver, save_model_secs=0)
                manager = supervisor.managed_session()
            else:
                scaffold = v1.train.Scaffold(saver=saver)
                manager = v1.train.MonitoredTrainingSession(
                    checkpoint_dir=kind, scaffold=scaffold, save_checkpoint_steps=1
                )
            with manager as session:
                session.run(advance)
                if kind == "supervised":
                    saver.save(session, f"{kind}/last")
        prefix = f"{kind}/last" if kind == "supervised" else kind
        seen.append(int(tf.train.load_variable(prefix, "global_step")))
    return seen


if VALUE == 1:
    os._exit(0)  # as a job that is killed does, leaving its unfinished cache
del result["held"]
