"""Hides a length that only the rewritten pipeline knows, since Keras decides its epochs by it.

...  ->  ..., filter(always)
"""

import tensorflow as tf

from tfpipe._tf import datasets
from tfpipe.pipeline.body import Body
from tfpipe.pipeline.stages import Filter, is_method
from tfpipe.rewriting.rewrite import Applied, Outcome, Site, rewrite


@rewrite("same length", "a loop may act on whether it is known", looks_for=lambda pipeline: True)
def run(site: Site) -> Outcome:
    pipeline, original = site.pipeline, site.context.original
    if pipeline == original or not tf.executing_eagerly():
        return None
    was, now = (int(each.sketch().cardinality()) for each in (original, pipeline))
    if was != tf.data.UNKNOWN_CARDINALITY or now == was:
        return None
    end = len(pipeline.stages)
    while is_method(pipeline.stages[end - 1], "prefetch", "with_options"):
        end -= 1
    specs = datasets.flat_specs(pipeline.sketch().element_spec)
    always = Filter(Body.trace(lambda flat: [tf.constant(True)], specs, tf.TensorSpec([], tf.bool)))
    return Applied(pipeline.before(end).then(always, *pipeline.stages[end:]), "length kept unknown")
