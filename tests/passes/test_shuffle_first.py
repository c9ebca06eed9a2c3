import tensorflow as tf

import tfpipe
from tests.datasets import assert_same, decode, elements, plan


def test_the_buffer_holds_records_and_the_order_is_the_same(files):
    def build():
        return tf.data.TFRecordDataset(files).map(decode).shuffle(9, seed=1).repeat(2)

    assert "shuffle first" in plan(build(), 0).applied
    assert_same(elements(tfpipe.optimize(build(), memory_budget=0)), elements(build()))


def test_a_map_that_shrinks_its_input_stays(files):
    numbers = tf.data.TFRecordDataset(files).map(lambda record: decode(record)[0])
    assert "shuffle first" not in plan(numbers.shuffle(9), 0).applied
