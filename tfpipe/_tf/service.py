"""The client's ops of tf.data service, in a form that works inside a map function."""

import tensorflow as tf
from tensorflow.core.protobuf.data_service_pb2 import DataServiceMetadata
from tensorflow.python.data.experimental.ops import data_service_ops

from tfpipe._tf import datasets

_REFRESH_MS = 50  # how soon the end of a job is noticed; by default, a second


def served(dataset: tf.data.Dataset, address: str) -> tf.data.Dataset:
    """`dataset` as the workers make it, each element of its source going to one of them."""
    # Decoded examples hardly compress, and it would cost the trainer's cores.
    metadata = DataServiceMetadata(compression=DataServiceMetadata.COMPRESSION_OFF)
    dataset_id = tf.raw_ops.RegisterDatasetV2(
        dataset=datasets.variant(dataset),
        address=address,
        protocol="grpc",
        external_state_policy=tf.data.experimental.ExternalStatePolicy.IGNORE.value,
        metadata=metadata.SerializeToString(),
    )
    return data_service_ops._DataServiceDatasetV2(
        dataset_id,
        data_service_ops.ShardingPolicy.DYNAMIC,
        address,
        dataset.element_spec,
        protocol="grpc",
        data_transfer_protocol=None,
        task_refresh_interval_hint_ms=_REFRESH_MS,
    )
