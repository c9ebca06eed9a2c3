"""Looks inside dataset objects, and builds stages that the public API cannot copy exactly."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import tensorflow as tf
from tensorflow.python import tf2
from tensorflow.python.data.ops import dataset_ops, structured_function
from tensorflow.python.data.util import nest, structure
from tensorflow.python.eager import context

from tfpipe._tf import python_calls

# Class name -> the kind of stage, and the attributes that hold its settings.
_STAGES = {
    "_MapDataset": ("map", "map_func preserve_cardinality force_synchronous"),
    "_ParallelMapDataset": (
        "map",
        "map_func preserve_cardinality num_parallel_calls deterministic use_unbounded_threadpool",
    ),
    "_FlatMapDataset": ("interleave", "map_func"),
    "_InterleaveDataset": ("interleave", "map_func cycle_length block_length"),
    "_ParallelInterleaveDataset": (
        "interleave",
        "map_func cycle_length block_length num_parallel_calls",
    ),
    "_FilterDataset": ("filter", "predicate"),
    "_ShuffleDataset": ("shuffle", "buffer_size seed seed2 reshuffle_each_iteration"),
    "_RepeatDataset": ("repeat", "count"),
    "_TakeDataset": ("take", "count"),
    "_SkipDataset": ("skip", "count"),
    "_ShardDataset": ("shard", "num_shards index"),
    "_BatchDataset": ("batch", "batch_size drop_remainder"),
    "_ParallelBatchDataset": (
        "batch",
        "batch_size drop_remainder num_parallel_calls deterministic",
    ),
    "_PaddedBatchDataset": (
        "padded_batch",
        "batch_size padded_shapes padding_values drop_remainder",
    ),
    "_UnbatchDataset": ("unbatch", ""),
    "_PrefetchDataset": ("prefetch", "buffer_size"),
    "_SleepDataset": ("sleep", "sleep_microseconds"),
    "_OptionsDataset": ("options", "options_attr"),
}
_FILE_READERS = {"TFRecordDatasetV2", "TextLineDatasetV2", "FixedLengthRecordDatasetV2"}
# What a stage may hold beside its settings. Any other attribute could be a setting that is new.
_BOOKKEEPING = re.compile(
    r"_(variant_tensor_attr|graph_attr|options_attr|input_datasets?|name|structure|self_.*|tfpipe_.*"
    r"|use_inter_op_parallelism|prefetch_input_elements|buffer_output_elements)|[^_].*"
)
# The stock stages that tfpipe does not rebuild, but knows to have no side effects.
_FIXED_SOURCES = {"_TensorSliceDataset", "_TensorDataset", "_RangeDataset", "_ZipDataset"}
_SEEDED_SOURCES = {"_ShuffleDataset", "_RandomDataset"}
_VARYING_SOURCES = {
    *("CacheDataset", "_ConcatenateDataset", "_IgnoreErrorsDataset", "_WindowDataset"),
    *("ParallelInterleaveDataset", "_AssertCardinalityDataset", "_RestructuredDataset"),
    *("_ScanDataset", "_TakeWhileDataset", "CsvDatasetV2", "_DirectedInterleaveDataset"),
    *("_GroupByWindowDataset", "_RebatchDataset", "_UniqueDataset"),
    *_SEEDED_SOURCES,
}


class Node(NamedTuple):
    kind: str
    input: tf.data.Dataset
    settings: dict[str, Any]


def unwrap(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """The dataset that does the work, behind version adapters, file readers and `device=`."""
    while True:
        if "_tfpipe_on_host" in vars(dataset):
            dataset = dataset._tfpipe_on_host
        elif "_tfpipe_wrapped" in vars(dataset):
            dataset = dataset._tfpipe_wrapped
        elif isinstance(dataset, dataset_ops.DatasetV1Adapter):
            dataset = dataset._dataset
        elif class_name(dataset) in _FILE_READERS:
            dataset = dataset._impl
        else:
            return dataset


def class_name(dataset: tf.data.Dataset) -> str:
    """The name of a stock dataset's class, and "" for a class from anywhere else."""
    cls = type(dataset)
    return cls.__name__ if cls.__module__.startswith("tensorflow.python.data") else ""


def last_stage(dataset: tf.data.Dataset) -> Node | None:
    """The last stage of `dataset`, or None if it is not one that tfpipe can rebuild."""
    dataset = unwrap(dataset)
    if class_name(dataset) == "_DenseToRaggedDataset":  # a map, with another type for its results
        dataset = unwrap(dataset._mapped_dataset)
    if class_name(dataset) not in _STAGES:
        return None
    kind, attributes = _STAGES[class_name(dataset)]
    settings = {name: getattr(dataset, f"_{name}") for name in attributes.split()}
    if not all(_BOOKKEEPING.fullmatch(name) or name[1:] in settings for name in vars(dataset)):
        return None
    for key in settings.keys() & {"map_func", "predicate"}:
        settings["function"] = settings.pop(key).function
        if not isinstance(settings["function"], tf.types.experimental.ConcreteFunction):
            return None
    if class_name(dataset) == "_ParallelInterleaveDataset":
        try:
            settings["deterministic"] = op_of(dataset).attr["deterministic"].s.decode()
        except tf.errors.OpError:  # something upstream cannot be serialized
            return None
    if class_name(dataset) == "_FlatMapDataset":
        settings["generator"] = python_calls.generator_of(dataset)
    if class_name(dataset) == "_ParallelBatchDataset":
        settings["deterministic"] = {"true": True, "false": False}.get(settings["deterministic"])
    if kind == "shuffle":
        seeds = [tf.get_static_value(settings[name]) for name in ("seed", "seed2")]
        if settings["reshuffle_each_iteration"] is False and not any(seeds):
            return None  # it has drawn its one order already, and a copy would draw another
        settings["generator"] = _seed_generator(dataset)
    upstream = dataset._input_dataset
    if kind == "unbatch":  # unbatch() adds two stages of its own, and will add them again
        upstream = unwrap(upstream._input_dataset)._input_dataset
    return Node(kind, upstream, settings)


def _seed_generator(shuffled: tf.data.Dataset) -> Any:
    """One for all copies of a shuffle, so that a new copy does not replay the first epoch."""
    if not (tf2.enabled() and tf.executing_eagerly()):
        return None
    if not hasattr(shuffled, "_tfpipe_generator"):
        shuffled._tfpipe_generator = tf.raw_ops.AnonymousSeedGenerator(
            seed=shuffled._seed,
            seed2=shuffled._seed2,
            reshuffle=shuffled._reshuffle_each_iteration is not False,
        )
    return shuffled._tfpipe_generator


def op_of(dataset: tf.data.Dataset) -> Any:
    """The NodeDef of the last stage, for a setting that its Python object does not keep."""
    if tf.is_symbolic_tensor(variant(dataset)):
        return variant(dataset).op.node_def
    ignore_state = tf.data.experimental.ExternalStatePolicy.IGNORE
    with tf.init_scope():
        serialized = dataset._as_serialized_graph(external_state_policy=ignore_state).numpy()
    nodes = {node.name: node for node in tf.compat.v1.GraphDef.FromString(serialized).node}
    (result,) = (node for node in nodes.values() if node.op == "_Retval")
    return nodes[result.input[0]]


def can_be_saved(dataset: tf.data.Dataset) -> bool:
    """Whether TensorFlow is known to find no state in it that a checkpoint would lose."""
    if not tf.executing_eagerly():
        return False
    try:
        dataset._as_serialized_graph(
            external_state_policy=tf.data.experimental.ExternalStatePolicy.FAIL
        )
    except tf.errors.OpError:
        return False
    return True


def inputs(dataset: tf.data.Dataset) -> list[tf.data.Dataset]:
    return list(dataset._inputs())


def everything_under(dataset: tf.data.Dataset) -> list[tf.data.Dataset]:
    pending, found = [dataset], {}
    while pending:
        if id(current := unwrap(pending.pop())) not in found:
            found[id(current)] = current
            pending += inputs(current)
    return list(found.values())


def is_copied_to_device(dataset: tf.data.Dataset) -> bool:
    return any(map(is_copy_to_device, everything_under(dataset)))


def is_copy_to_device(stage: tf.data.Dataset) -> bool:
    return class_name(stage) == "_CopyToDeviceDataset"


def is_cache(stage: tf.data.Dataset) -> bool:
    return class_name(stage) == "CacheDataset"


def is_parallel_map(stage: tf.data.Dataset) -> bool:
    rebuilt = stage.op_type if isinstance(stage, RebuiltDataset) else ""
    return class_name(stage) == "_ParallelMapDataset" or rebuilt.startswith("ParallelMap")


def is_fixed(source: tf.data.Dataset) -> bool:
    """Whether it adds nothing to the effects of its inputs. A list of datasets hides theirs."""
    holds_datasets = any(
        isinstance(s, tf.data.DatasetSpec) for s in tf.nest.flatten(source.element_spec)
    )
    is_plain = class_name(source) in _FIXED_SOURCES and (bool(inputs(source)) or not holds_datasets)
    return is_plain or is_counter_of_enumerate(source)


def only_varies(source: tf.data.Dataset) -> bool:
    """Whether it has no side effects, though one pass over it may not be like the next."""
    return class_name(source) in _VARYING_SOURCES


def is_seeded(source: Any) -> bool:
    if class_name(source) not in _SEEDED_SOURCES:
        return False
    return any(tf.get_static_value(seed) != 0 for seed in (source._seed, source._seed2))


def options(dataset: tf.data.Dataset) -> tf.data.Options:
    """Unlike the method, it does not warn in graph mode."""
    return dataset._options_attr


def is_counter_of_enumerate(dataset: tf.data.Dataset) -> bool:
    """`enumerate` hides its range behind a dataset that has no Python class of its own."""
    if class_name(dataset) != "_VariantDataset" or dataset.element_spec != tf.TensorSpec(
        [], tf.int64
    ):
        return False
    try:
        return op_of(dataset).op in ("RangeDataset", "RewriteDataset")
    except tf.errors.OpError:
        return False


def has_other_workers() -> bool:
    return "TF_CONFIG" in os.environ or context.context()._collective_ops_server_def is not None


def functions(dataset: tf.data.Dataset) -> list[Any]:
    """The traced functions of the last stage."""
    wrapper = structured_function.StructuredFunctionWrapper
    return [value.function for value in vars(dataset).values() if isinstance(value, wrapper)]


def variant(dataset: tf.data.Dataset) -> tf.Tensor:
    return dataset._variant_tensor


def flattened(parts: Any) -> list[Any]:
    """In the order of an element's tensors. To tf.data, a list is no structure."""
    return list(nest.flatten(parts))


def flat_specs(element_spec: Any) -> list[tf.TensorSpec]:
    """The plain tensors that carry an element from stage to stage."""
    return list(structure.get_flat_tensor_specs(element_spec))


def stand_in(dataset: tf.data.Dataset, original: tf.data.Dataset, owned: Any) -> tf.data.Dataset:
    """`dataset` with the methods and attributes of `original`, such as Keras's `class_names`."""
    if dataset is original:
        return dataset
    if isinstance(original, dataset_ops.DatasetV1):
        dataset = dataset_ops.DatasetV1Adapter(dataset)
    vars(dataset).update({k: v for k, v in vars(original).items() if not k.startswith("_")})
    dataset._tfpipe_owned = (original, owned)  # the original owns its maps' tables and variables
    return dataset


class RebuiltDataset(dataset_ops.UnaryDataset):
    """One stage, made straight from its op."""

    def __init__(
        self, op: Any, upstream: tf.data.Dataset, element_spec: Any, owned: Any, **arguments: Any
    ) -> None:
        self.op_type: str = op.__name__.title().replace("_", "")
        self.function = arguments.get("f", arguments.get("predicate"))
        self._element_spec = element_spec
        self._owned = owned  # a function or resource is unregistered once it is collected
        specs = flat_specs(element_spec)
        tensor = op(
            input_dataset=variant(upstream),
            output_types=[spec.dtype for spec in specs],
            output_shapes=[spec.shape for spec in specs],
            **arguments,
        )
        super().__init__(upstream, tensor)

    @property
    def element_spec(self) -> Any:
        return self._element_spec


def shuffle(
    dataset: tf.data.Dataset,
    buffer_size: Any,
    seeds: tuple[Any, Any],
    reshuffle: bool | None,
    generator: Any,
) -> tf.data.Dataset:
    """`Dataset.shuffle` with both seeds given; the public one derives them afresh."""
    op, more = tf.raw_ops.ShuffleDataset, {}
    if tf2.enabled() and (tf.executing_eagerly() or tf.inside_function()):
        op = tf.raw_ops.ShuffleDatasetV3
        more = {
            "seed_generator": generator.handle if generator else tf.raw_ops.DummySeedGenerator()
        }
    return RebuiltDataset(
        op,
        dataset,
        dataset.element_spec,
        generator,
        buffer_size=buffer_size,
        seed=seeds[0],
        seed2=seeds[1],
        reshuffle_each_iteration=reshuffle,
        **more,
    )


@contextmanager
def without_global_seed() -> Iterator[None]:
    """`tf.random.set_seed` would also restart the sequence of every seeded op."""
    holder: Any = context.context() if tf.executing_eagerly() else tf.compat.v1.get_default_graph()
    before, holder._seed = holder._seed, None
    try:
        yield
    finally:
        holder._seed = before


def owning(dataset: tf.data.Dataset, owned: Any) -> tf.data.Dataset:
    """Keeps `owned` alive for as long as `dataset` is."""
    dataset._tfpipe_owned = owned
    return dataset
