"""Each kind of producer, reader, queue and join gives what the real one gives."""

from collections import Counter

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from tests.queues import running
from tests.queues.parts import (
    COUNT,
    FEATURES,
    bucketed,
    decoded,
    example,
    names,
    number,
    parsed,
    run_by_threads,
)
from tests.queues.running import both, same_examples, same_order

GZIP = tf.io.TFRecordOptions("GZIP")
READERS = {
    "records": (["b.rec", "long.tfr"], tf.TFRecordReader),
    "compressed": (["a.gz", "b.gz"], lambda: tf.TFRecordReader(options=GZIP)),
    "lines": (["a.csv", "b.csv"], lambda: tf.TextLineReader(skip_header_lines=1)),
    "fixed": (["a.bin", "b.bin"], lambda: tf.FixedLengthRecordReader(5, header_bytes=2)),
    "whole": (["0.png", "1.png"], tf.WholeFileReader),
    "identity": (["x", "y"], tf.IdentityReader),
}


@pytest.mark.parametrize("kind", READERS)
def test_readers_give_the_same_keys_and_records(tf1, kind):
    files, reader = READERS[kind]
    same_order(lambda lift: lift(reader().read(names(files))))


@pytest.mark.parametrize("kind", ["records", "lines", "whole"])
def test_read_up_to_stops_at_the_end_of_a_file(tf1, kind):
    files, reader = READERS[kind]
    same_order(lambda lift: lift(reader().read_up_to(names(files), 4)))


@pytest.mark.parametrize("smaller", [False, True])
def test_the_last_batch(tf1, smaller):
    same_order(lambda lift: lift(tf.train.batch(example(), 4, allow_smaller_final_batch=smaller)))


def test_shuffled_batches_are_mixed_and_cached(tf1):
    def build(lift):
        pair = example(names(shuffle=True))
        return lift(tf.train.shuffle_batch(pair, 2, 30, 10, num_threads=3))

    ids = [each[0] for each in same_examples(build).examples]
    assert np.mean(np.diff(ids) == 1) < 0.5
    assert any("cache 23 examples" in text for _, text in running.messages), running.messages


def test_slices_are_reshuffled_in_each_epoch(tf1):
    def build(lift):
        files = [f"{n % 7}.png" for n in range(300)]
        path, label = tf.train.slice_input_producer([files, np.arange(300)], num_epochs=2)
        return lift(tf.train.batch(decoded({"id": label, "png": tf.read_file(path)}), 50))

    ids = [each[0] for each in same_examples(build).examples]
    assert sorted(ids[:300]) == list(range(300)) and ids[:300] != ids[300:]
    assert any("cache 300 examples" in text for _, text in running.messages), running.messages


def test_a_seeded_producer_keeps_its_exact_order(tf1):
    same_order(lambda lift: lift(tf.train.batch(example(names(epochs=5, shuffle=True, seed=3)), 4)))


def test_a_seeded_producer_stays_in_step_with_one_on_queues(tf1):
    lifted = running.tfpipe.lift(tf.train.batch([number(shuffle=True, seed=3)], 5))
    drawn = running.draw([lifted, tf.train.batch([number(shuffle=True, seed=3)], 5)])
    assert len(drawn.examples) == 20 and all(a == b for a, b in drawn.examples)


def test_two_readers_are_zipped(tf1):
    def build(lift):
        _, line = tf.TextLineReader(1).read(names(["a.csv", "b.csv"], epochs=3))
        return lift(tf.train.batch({"id": parsed()["id"], "line": line}, 4))

    same_order(build)


def test_matched_files_and_enqueue_many(tf1):
    def build(lift):
        files = names(tf.train.match_filenames_once("a*.rec"), shuffle=True)
        ids = tf.parse_example(tf.TFRecordReader().read_up_to(files, 4)[1], FEATURES)["id"]
        return lift(tf.train.batch([ids], 5, enqueue_many=True))

    same_order(build)


def test_dynamic_pad(tf1):
    def build(lift):
        words = parsed()["words"].values
        return lift(tf.train.batch([words, tf.as_string(words)], 3, dynamic_pad=True))

    same_order(build)


@pytest.mark.parametrize("keep", ["all", "scalar"])
def test_sparse_tensors_and_maybe_batch(tf1, keep):
    def build(lift):
        features = parsed()
        wanted = True if keep == "all" else features["id"] % 3 > 0
        return lift(tf.train.maybe_batch([features["id"], features["words"]], wanted, 4))

    same_order(build)


def test_sparse_rows_that_are_kept_by_a_vector(tf1):
    def build(lift):
        rows = tf.parse_example(tf.TFRecordReader().read_up_to(names(), 4)[1], FEATURES)
        pair = [rows["id"], rows["words"]]
        return lift(tf.train.maybe_batch(pair, rows["id"] % 3 > 0, 4, enqueue_many=True))

    same_order(build)


def test_a_join_of_readers_on_one_list_reads_each_record_once(tf1):
    def build(lift):
        files = names()
        return lift(tf.train.batch_join([example(files) for _ in range(3)], 2))

    same_examples(build)


def test_a_join_of_separate_lists_runs_until_all_end(tf1):
    same_examples(
        lambda lift: lift(tf.train.batch_join([[number(3)], [number(10) + 100]], 2, name="join"))
    )


def test_threads_that_differ_each_get_a_share(tf1):
    def build(lift):
        id_, image = example(names(epochs=8))
        return lift(tf.train.batch_join([[id_, image, tf.constant(i)] for i in range(3)], 8))

    queues, lifted = both(build)
    assert sorted(e[:2] for e in lifted.examples) == sorted(e[:2] for e in queues.examples)
    shares = Counter(each[2] for each in lifted.examples)
    assert len(shares) == 3 and min(shares.values()) > COUNT
    assert any("cache" in text.split(";")[0] for _, text in running.messages), running.messages


def test_a_queue_built_by_hand(tf1):
    def build(lift):
        queue = tf.FIFOQueue(5, [tf.int32, tf.string], [[], []], names=["n", "text"])
        value = number()
        run_by_threads(queue, [queue.enqueue({"n": value, "text": tf.as_string(value)})])
        return lift(queue.dequeue_many(3))

    same_order(build)


@pytest.mark.parametrize("sizes", [(3, 3), (2, 4, 3)])
def test_buckets(tf1, sizes):
    def build(lift):
        features = parsed()
        words = features["words"].values
        return lift(
            bucketed([features["id"], words], tf.size(words) - 1, sizes, features["id"] > 2)
        )

    queues, lifted = both(build)
    assert queues.ended and sorted(lifted.batches) == sorted(queues.batches)


@pytest.mark.parametrize("seed", [None, 3])
def test_seeds_allow_a_cache_and_repeat_the_run(tf1, seed):
    def run():
        tf.reset_default_graph()
        tf.set_random_seed(1)
        pair = example(names(epochs=None, shuffle=True, seed=seed))
        return running.draw(running.tfpipe.lift(tf.train.shuffle_batch(pair, 4, 20, 10))).batches

    assert run() == run()
    done = running.messages[-1][1].split(";")[0]
    assert "cache" in done and "prefetch" in done and ("by key" in done) == bool(seed), done


def test_a_chosen_seed_that_looks_automatic_does_not_part_two_producers(tf1):
    tf.set_random_seed(1)
    first = running.tfpipe.lift(tf.train.batch([number(shuffle=True)], 5))
    ops = tf.get_default_graph().get_operations()
    seed = next(op for op in ops if op.type == "RandomShuffle").get_attr("seed2")
    with pytest.raises(RuntimeError, match="needs its exact order"):
        running.draw([first, tf.train.batch([number(shuffle=True, seed=seed)], 5)])
