"""Takes tfpipe's prefetch to a device off a dataset that is handed to a distribution strategy.

A strategy copies batches to its devices itself, and fails on a dataset that is already on one.
`optimize` cannot know that a strategy will come, so the strategy's own methods are stepped into.
"""

import functools
import logging
from typing import Any

import tensorflow as tf
from tensorflow.python.distribute import distribute_lib

from tfpipe._tf import datasets
from tfpipe._tf.patching import around

REASON = "a tf.distribute strategy prefetches to its devices itself"

_log = logging.getLogger("tfpipe")


def remember_host_form(on_device: tf.data.Dataset, on_host: tf.data.Dataset) -> None:
    datasets.unwrap(on_device)._tfpipe_on_host = on_host
    _step_in()


@functools.cache
def _step_in() -> None:
    def from_dataset(real: Any, strategy: Any, dataset: Any, options: Any = None) -> Any:
        return real(strategy, _for(strategy, dataset, options), options)

    def from_function(real: Any, strategy: Any, dataset_fn: Any, options: Any = None) -> Any:
        return real(strategy, lambda context: _for(strategy, dataset_fn(context), options), options)

    around(distribute_lib.StrategyBase, "experimental_distribute_dataset", from_dataset)
    around(distribute_lib.StrategyBase, "distribute_datasets_from_function", from_function)


def _for(strategy: Any, dataset: Any, options: Any) -> Any:
    is_default = isinstance(strategy.extended, distribute_lib._DefaultDistributionExtended)
    wants_device = options is not None and options.experimental_place_dataset_on_device
    if is_default or wants_device or not isinstance(dataset, tf.data.Dataset):
        return dataset
    if (on_host := getattr(datasets.unwrap(dataset), "_tfpipe_on_host", None)) is not None:
        _log.warning("tfpipe: `device` is ignored, since %s", REASON)
        return datasets.stand_in(on_host.with_options(tf.data.Options()), dataset, None)
    if any(hasattr(stage, "_tfpipe_on_host") for stage in datasets.everything_under(dataset)):
        raise ValueError(f"Leave `device` out of tfpipe.optimize: {REASON}.")
    return dataset
