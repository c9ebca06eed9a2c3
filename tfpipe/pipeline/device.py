"""Prefetches to a device. Any later stage would bring the data back to the host."""

import tensorflow as tf

from tfpipe._tf import datasets

_BATCHES_ON_DEVICE = 2


def resolve(device: str | None) -> str | None:
    """The device that a user's choice names. "auto" is the first GPU, or None without one."""
    if device is None:
        return None
    if device == "auto":
        # Listing logical devices would start the runtime before a Session can configure it.
        return "/device:GPU:0" if tf.config.get_visible_devices("GPU") else None
    advice = 'use "auto" or a name such as "/GPU:0"'
    try:
        spec = tf.DeviceSpec.from_string(device)
    except (ValueError, AttributeError, TypeError):
        raise ValueError(f"device={device!r} is not a device name; {advice}") from None
    if spec.device_type is None:
        raise ValueError(f"device={device!r} names no kind of device; {advice}")
    spec = spec.replace(device_index=spec.device_index or 0)
    if tf.executing_eagerly():
        present = [found.name for found in tf.config.list_logical_devices()]
        if not any(name.endswith(f":{spec.device_type}:{spec.device_index}") for name in present):
            raise ValueError(f"device={device!r} is not present; there is {', '.join(present)}")
    return str(spec.to_string())


def is_on_gpu(dataset: tf.data.Dataset) -> bool:
    return bool(tf.DeviceSpec.from_string(datasets.variant(dataset).device).device_type == "GPU")


def can_prefetch(dataset: tf.data.Dataset) -> bool:
    """Sparse and ragged tensors travel serialized, in a form that must be read on the host."""
    specs = tf.nest.flatten(dataset.element_spec)
    dense = all(isinstance(spec, tf.TensorSpec) and spec.dtype != tf.variant for spec in specs)
    return dense and not datasets.is_copied_to_device(dataset)


def prefetch(dataset: tf.data.Dataset, device: str) -> tf.data.Dataset:
    return dataset.apply(tf.data.experimental.prefetch_to_device(device, _BATCHES_ON_DEVICE))
