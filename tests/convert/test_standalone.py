"""--standalone, against real queues."""

import pytest

from tests.convert import legacy
from tests.convert.scripts import Conversion, rewritten, runnable, script
from tests.convert.test_more_stages import IN_ORDER
from tests.convert.test_sessions import GRAPH, SESSIONS
from tfpipe.convert.findings import Kind

PICTURES = """
    queue = tf.train.string_input_producer(RECORDS, num_epochs=3, shuffle={shuffle})
    _, record = tf.TFRecordReader().read(queue)
    features = tf.parse_single_example(record, FEATURES)
    image = tf.reshape(tf.image.decode_png(features['png'], 3), [4, 6, 3])
    batch = tf.train.{batcher}
"""
PLAIN = "batch([features['id'], image], 23)"
MIXED = "shuffle_batch([features['id'], image], 23, 2, 1)"


def standalone(source):
    result = rewritten(source, standalone=True)
    assert b"tfpipe" not in result and b"prefetch_to_device" in result
    return result


def with_a_small_cache(source):
    return standalone(source).replace(b"2 * 10**9", b"1000")


@pytest.mark.parametrize("name", IN_ORDER)
def test_same_order(same_order, name):
    same_order(*IN_ORDER[name], limit=60, convert=standalone)


@pytest.mark.parametrize("convert", [standalone, with_a_small_cache])
def test_a_cache_keeps_a_fixed_order(same_order, convert):
    source = PICTURES.format(shuffle=False, batcher=PLAIN)
    assert b".cache()" in convert(script(source))
    same_order(source, convert=convert)


@pytest.mark.parametrize("convert", [standalone, with_a_small_cache])
def test_a_cache_does_not_freeze_a_shuffle(same_examples, convert):
    source = PICTURES.format(shuffle=True, batcher=MIXED)
    assert b".cache()" in convert(script(source))
    epochs = [batch[0] for batch in same_examples(source, convert=convert).batches]
    assert epochs[1] != epochs[2]


@pytest.mark.parametrize(
    ("shuffle", "batcher"),
    [(False, "batch([tf.image.random_flip_left_right(image)], 4)"), (True, PLAIN)],
    ids=["augmentation", "runs of records"],
)
def test_what_is_not_cached(shuffle, batcher):
    assert b"cache" not in standalone(script(PICTURES.format(shuffle=shuffle, batcher=batcher)))


def test_a_draw_that_the_source_hides_is_not_cached(streams):
    source = """
        class Noise:
            @property
            def next(self):
                return getattr(tf, 'rand' + 'om_uniform')([], 0, 10**6, tf.int32)
        noise = Noise()
        n = tf.train.range_input_producer(2, shuffle=False).dequeue()
        batch = tf.train.batch([n + noise.next], 2)
    """
    assert b".cache()" in standalone(script(source))
    _, after = streams(source, limit=3, convert=standalone)
    assert after.batches[1] != after.batches[2]


@pytest.mark.parametrize("session", SESSIONS)
def test_sessions(tf1, session):
    source = script(GRAPH.format(files="tf.train.match_filenames_once('*.csv')"), SESSIONS[session])
    assert tf1(legacy.result_of, standalone(source)) == tf1(legacy.result_of, runnable(source))


def test_a_random_tensor_from_an_unseen_caller_is_refused(tf1):
    source = script("""
        def inputs(noise):
            return tf.train.batch([tf.train.range_input_producer(9).dequeue() + noise], 4)
        batch = globals()['inputs'](tf.random_uniform([], 0, 9, tf.int32))
    """)
    with pytest.raises(ValueError, match="one value for every example"):
        tf1(legacy.stream_of, standalone(source), 1)


def test_what_needs_tfpipe_is_left():
    source = script("batch = tf.train.batch([tf.zeros([])], 4)")
    assert "without --standalone" in Conversion(source, standalone=True).messages(Kind.LEFT)[0]
