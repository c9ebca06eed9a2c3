"""A cache in memory for each file, under a list of files that is shuffled or repeated."""

from collections.abc import Sequence
from dataclasses import fields, replace

import tensorflow as tf

from tfpipe._tf import datasets
from tfpipe.pipeline.body import Body
from tfpipe.pipeline.stages import CachedReader, Interleave, Map, Stage


def cached_reader(
    reader: Interleave,
    decode: Sequence[Stage],
    specs: Sequence[tf.TensorSpec],
    proven_specs: tuple[tf.TensorSpec, ...],
    paths: Sequence[bytes],
) -> CachedReader:
    """`reader` followed by `decode`, with what each of `paths` yields kept after one pass."""

    def decoded(path: tf.Tensor) -> tf.data.Dataset:
        (records,) = reader.body.inline([path])
        dataset = tf.data.experimental.from_variant(records, reader.element_spec)
        for stage in decode:
            dataset = stage.apply(dataset)
        return dataset

    # One traced function makes all the caches, which costs far less than a Python call each.
    make_cache = Body.trace(
        lambda flat: [datasets.variant(decoded(flat[0]).cache())], reader.body.input_specs
    )
    known = tf.constant(paths)
    each = Map(make_cache).apply(tf.data.Dataset.from_tensor_slices(known))
    (caches,) = each.batch(len(paths)).get_single_element()

    def select(flat: list[tf.Tensor]) -> list[tf.Tensor]:
        # The plain reader serves a file that appeared later. It must also stay in this
        # function for tf.distribute, which shards by file only where it finds a reader.
        (path,) = flat
        matches = tf.equal(known, path)
        cache = tf.gather(caches, tf.argmax(matches))
        choices = tf.stack([datasets.variant(decoded(path)), cache])
        return [tf.gather(choices, tf.cast(tf.reduce_any(matches), tf.int32))]

    spec = tf.data.DatasetSpec(tuple(specs))
    body = Body.trace(select, reader.body.input_specs, spec)
    settings = {each.name: getattr(reader, each.name) for each in fields(reader)}
    return replace(CachedReader(**settings), body=body, proven_specs=proven_specs)
