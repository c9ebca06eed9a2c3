"""What the runners computed for each example is computed the same way, and as often."""

import numpy as np
import tensorflow.compat.v1 as tf

import tfpipe
from tests.queues import running
from tests.queues.parts import example, names, number, parsed, run_by_threads
from tests.queues.running import both, draw, same_order


def test_a_random_tensor_from_outside_is_drawn_for_each_example(tf1):
    noise = tf.random_uniform([], dtype=tf.float64) * 1e9
    drawn = draw(tfpipe.lift(tf.train.batch([number(), noise, noise], 5)))
    assert len({a for _, a, _ in drawn.examples}) == 20
    assert all(a == b for _, a, b in drawn.examples)


def test_seeded_crops_draw_the_same_values(tf1):
    def build(lift):
        _, image = example()
        crops = [tf.random_crop(each, [2, 2, 3], seed=5) for each in (image, -image)]
        return lift(tf.train.batch(crops, 4))

    same_order(build)


def test_crops_that_share_a_seed_stay_in_step_on_many_threads(tf1):
    _, image = example(names(epochs=40))
    crops = [tf.random_crop(each, [2, 2, 3], seed=5) for each in (image, 2 * image)]
    first, second = tfpipe.lift(tf.train.batch(crops, 23, num_threads=8))
    drawn = draw(tf.reduce_max(tf.abs(2 * first - second)))
    assert not drawn.threads and drawn.batches == [[0]] * 30


def test_nested_conds_and_asserts(tf1):
    def build(lift):
        n = number()

        def odd():
            with tf.control_dependencies([tf.assert_positive(tf.to_float(n))]):
                return tf.cond(n > 4, lambda: (n * 10, "big"), lambda: (n, "small"))

        pair = tf.cond(tf.equal(n % 2, 1), odd, lambda: (-n, "even"))
        case = tf.case([(n < 2, lambda: 0.5), (n < 7, lambda: 1.5)], lambda: tf.to_float(pair[0]))
        return lift(tf.train.batch([*pair, case], 4))

    same_order(build)


def test_an_assert_still_fails(tf1):
    n = number()
    with tf.control_dependencies([tf.Assert(n < 7, ["too large", tf.to_float(n)])]):
        batch = tfpipe.lift(tf.train.batch([n + 1], 4))
    try:
        draw(batch)
    except tf.errors.InvalidArgumentError as error:
        assert "too large" in error.message
    else:
        raise AssertionError("the check was lost")


def test_two_results_of_a_branch_share_its_draw(tf1):
    def jitter():
        shift = tf.random_uniform([], 1, 10**6, tf.int32)
        return n + shift, n - shift

    n = number()
    drawn = draw(tfpipe.lift(tf.train.batch([n, *tf.cond(n > 2, jitter, lambda: (n, n))], 5)))
    assert not drawn.threads and len(drawn.examples) == 20
    assert all(up + down == 2 * n and (up > n) == (n > 2) for n, up, down in drawn.examples)


def test_raw_switch_and_merge(tf1):
    def build(lift):
        n = number()
        cases = [tf.raw_ops.Switch(data=n, pred=tf.equal(n % 3, i))[1] * 10**i for i in range(3)]
        return lift(tf.train.batch(list(tf.raw_ops.Merge(inputs=cases)), 4))

    same_order(build)


def test_a_while_loop(tf1):
    def build(lift):
        id_, image = example()
        offsets = tf.constant(np.arange(400, dtype=np.float32))
        rows = tf.map_fn(lambda row: tf.reduce_sum(row) + offsets[id_], image)
        steps = tf.while_loop(lambda i: i < id_, lambda i: i + 3, [tf.constant(0, tf.int64)])
        return lift(tf.train.batch([id_, rows, steps], 4))

    same_order(build)


def test_decode_image(tf1):
    def build(lift):
        image = tf.image.decode_image(parsed()["png"], 3)
        return lift(tf.train.batch([image], 4, shapes=[[4, 6, 3]]))

    same_order(build)


def test_a_py_func_runs_in_order_and_can_end_the_data(tf1):
    def build(lift):
        counter = iter(range(11))
        queue = tf.FIFOQueue(4, tf.int64, [[]])
        run_by_threads(queue, [queue.enqueue(tf.py_func(lambda: next(counter), [], tf.int64))])
        return lift(queue.dequeue_up_to(3))

    same_order(build)


def test_a_static_table_and_preloaded_data(tf1):
    def build(lift):
        filling = tf.lookup.KeyValueTensorInitializer(["w1", "w3"], [10, 30])
        table = tf.lookup.StaticHashTable(filling, -1)
        words = tf.Variable(
            ["w1", "w2", "w3"], trainable=False, collections=[tf.GraphKeys.LOCAL_VARIABLES]
        )
        (word,) = tf.train.slice_input_producer([words], num_epochs=3, shuffle=False)
        return lift(tf.train.batch([table.lookup(word), tf.placeholder_with_default(7, [])], 2))

    same_order(build)


def test_augmentation_is_split_from_the_cached_decoding(tf1):
    def build(lift):
        id_, image = example(names(epochs=None, shuffle=True))
        image = tf.image.random_flip_left_right(tf.random_crop(image, [3, 3, 3]))
        image = tf.cond(tf.random_uniform([]) < 0.5, lambda: 1 - image, lambda: image)
        return lift(tf.train.shuffle_batch([id_, image], 23, 50, 10, num_threads=2))

    _, lifted = both(build)
    assert len({str(image) for id_, image in lifted.examples if id_ == 0}) > 5
    done = running.messages[-1][1].split(";")[0]
    assert "split a map" in done and "cache" in done, done
