"""A Pipeline is a source and a list of stages. Each stage knows how to rebuild itself."""

import enum
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import tensorflow as tf

from tfpipe._tf import datasets, graphs
from tfpipe.pipeline import effects
from tfpipe.pipeline.body import Body
from tfpipe.pipeline.effects import Effects


class Stage:
    @property
    def effects(self) -> Effects:
        return Effects.NONE

    def apply(self, dataset: tf.data.Dataset) -> tf.data.Dataset:
        raise NotImplementedError

    @cached_property
    def sketches(self) -> dict[int, tuple[tf.data.Dataset, tf.data.Dataset]]:
        """Each dataset that `Pipeline.sketch` has applied it to, and the result."""
        return {}


@dataclass(frozen=True, eq=False)
class FunctionStage(Stage):
    body: Body

    @property
    def effects(self) -> Effects:
        return self.body.effects

    def _build(self, op: Any, dataset: tf.data.Dataset, spec: Any, **arguments: Any) -> Any:
        captured = self.body.function.captured_inputs
        return datasets.RebuiltDataset(
            op, dataset, spec, self.body, other_arguments=captured, **arguments
        )


class Way(enum.Enum):
    IN_ORDER = enum.auto()
    PARALLEL = enum.auto()
    BY_BATCH = enum.auto()  # tfpipe moved it behind the batch, and chose its threads
    WAITING = enum.auto()  # on threads of its own, more than there are cores, to wait for files
    PINNED = enum.auto()  # the user chose its threads, and may know what the graph does not show


@dataclass(frozen=True, eq=False)
class Placement:
    """How a map is run."""

    way: Way = Way.IN_ORDER
    calls: Any = None  # at once
    deterministic: str = "default"

    @classmethod
    def by_batch(cls, calls: int) -> "Placement":
        return cls(Way.BY_BATCH, calls, "true")

    @property
    def is_parallel(self) -> bool:
        return self.calls is not None

    def on_all_cores(self, deterministic: str = "true") -> "Placement":
        if self.way is Way.WAITING:
            return replace(self, deterministic=deterministic)
        return Placement(Way.PARALLEL, tf.data.AUTOTUNE, deterministic)


@dataclass(frozen=True, eq=False)
class Map(FunctionStage):
    placement: Placement = Placement()
    preserve_cardinality: bool = True

    @property
    def effects(self) -> Effects:
        is_pinned = self.placement.way is Way.PINNED
        return self.body.effects | (Effects.OPAQUE if is_pinned else Effects.NONE)

    def apply(self, dataset: tf.data.Dataset) -> tf.data.Dataset:
        placement = self.placement
        op = tf.raw_ops.MapDataset
        arguments: dict[str, Any] = {"force_synchronous": placement.way is Way.PINNED}
        if placement.is_parallel:
            op = tf.raw_ops.ParallelMapDatasetV2
            arguments = {
                "num_parallel_calls": placement.calls,
                "deterministic": placement.deterministic,
                "use_unbounded_threadpool": placement.way in (Way.PINNED, Way.WAITING),
            }
        return self._build(
            op,
            dataset,
            self.body.output_spec,
            f=self.body.runnable,
            preserve_cardinality=self.preserve_cardinality,
            **arguments,
        )


@dataclass(frozen=True, eq=False)
class Compiled(Map):
    """Its kernels write into tensors that it has made, so no pass may take its body apart."""


@dataclass(frozen=True, eq=False)
class Inline(Map):
    """A map so small that it runs on the thread which asks for its result."""

    def apply(self, dataset: tf.data.Dataset) -> tf.data.Dataset:
        mapped = self._build(
            tf.raw_ops.MapDataset,
            dataset,
            self.body.output_spec,
            f=self.body.runnable,
            preserve_cardinality=self.preserve_cardinality,
            force_synchronous=True,  # or TensorFlow's optimizer might make it parallel
            # A hand-off to another thread costs more than its work.
            use_inter_op_parallelism=not self.can_run_inline,
        )
        # TensorFlow would fuse it with a batch that follows, into a stage with a thread of its own.
        return mapped.with_options(tf.data.Options())

    @cached_property
    def can_run_inline(self) -> bool:
        """TensorFlow's executor for one thread takes no control flow and no second device."""
        ops = self.body.ops
        is_plain = not any(graphs.callee_names(op) or "GPU" in op.device for op in ops)
        is_on_one_device = self.body.runnable is not self.body.function
        return is_plain and (is_on_one_device or not self.body.function.captured_inputs)


@dataclass(frozen=True, eq=False)
class Draw(Inline):
    """The random ops of a map, which add their values to each element. It stays in order."""

    needs_element: bool = True

    @property
    def effects(self) -> Effects:
        """The draw pass has made sure that a generator may be moved on early."""
        found = self.body.effects
        return found & ~Effects.GENERATOR | Effects.SEEDED


@dataclass(frozen=True, eq=False, kw_only=True)
class BatchDraw(Draw):
    """Adds to a batch what `each` added to its examples."""

    each: Draw

    @property
    def effects(self) -> Effects:
        return self.each.effects


@dataclass(frozen=True, eq=False)
class Interleave(FunctionStage):
    """Without a cycle length, this is `flat_map`."""

    cycle_length: Any = None
    block_length: Any = 1
    num_parallel_calls: Any = None
    deterministic: str = "default"
    opened_ahead: int = tf.data.AUTOTUNE
    generator: Any = None  # if it is `from_generator`

    @property
    def element_spec(self) -> Any:
        return self.body.output_spec.element_spec

    def apply(self, dataset: tf.data.Dataset) -> tf.data.Dataset:
        op, arguments = tf.raw_ops.FlatMapDataset, {"f": self.body.function}
        if self.cycle_length is not None:
            op = tf.raw_ops.InterleaveDataset
            arguments.update(cycle_length=self.cycle_length, block_length=self.block_length)
        if self.num_parallel_calls is not None:
            op = tf.raw_ops.ParallelInterleaveDatasetV4
            arguments.update(
                num_parallel_calls=self.num_parallel_calls,
                deterministic=self.deterministic,
                buffer_output_elements=tf.data.AUTOTUNE,
                prefetch_input_elements=self.opened_ahead,
            )
        return self._build(op, dataset, self.element_spec, **arguments)


@dataclass(frozen=True, eq=False)
class CachedReader(Interleave):
    """A reader and the maps behind it, with what each file yields kept in memory."""

    proven_specs: tuple[tf.TensorSpec, ...] = ()

    @property
    def effects(self) -> Effects:
        return Effects.CACHED


class Cache(Stage):
    """TensorFlow's cache in memory, added by tfpipe. A user's own is part of the source."""

    @property
    def effects(self) -> Effects:
        return Effects.CACHED

    def apply(self, dataset: tf.data.Dataset) -> tf.data.Dataset:
        return dataset.cache()


@dataclass(frozen=True, eq=False)
class Filter(FunctionStage):
    def apply(self, dataset: tf.data.Dataset) -> tf.data.Dataset:
        return self._build(
            tf.raw_ops.FilterDataset, dataset, dataset.element_spec, predicate=self.body.runnable
        )


@dataclass(frozen=True, eq=False)
class Shuffle(Stage):
    buffer_size: Any
    seed: Any
    seed2: Any
    reshuffle_each_iteration: bool | None
    generator: Any

    @property
    def effects(self) -> Effects:
        return effects.of_seeds(constant(self.seed), constant(self.seed2))

    def apply(self, dataset: tf.data.Dataset) -> tf.data.Dataset:
        seeds = (self.seed, self.seed2)
        return datasets.shuffle(
            dataset, self.buffer_size, seeds, self.reshuffle_each_iteration, self.generator
        )


@dataclass(frozen=True, eq=False)
class Repeat(Stage):
    count: Any
    followed_shuffle: bool

    def apply(self, dataset: tf.data.Dataset) -> tf.data.Dataset:
        # TensorFlow fuses a repeat into a shuffle right before it, which uses up seeds
        # differently. An empty stage keeps apart two that a moved map used to separate.
        if not self.followed_shuffle:
            dataset = dataset.with_options(tf.data.Options())
        return dataset.repeat(self.count)


@dataclass(frozen=True, eq=False)
class Sleep(Stage):
    """TensorFlow's stand-in for a stage that waits."""

    microseconds: Any

    def apply(self, dataset: tf.data.Dataset) -> tf.data.Dataset:
        op, spec = tf.raw_ops.SleepDataset, dataset.element_spec
        return datasets.RebuiltDataset(
            op, dataset, spec, None, sleep_microseconds=self.microseconds
        )


class Unbatch(Stage):
    """For plain tensors. The method adds a map, for which a thread of the pool wakes and spins."""

    def apply(self, dataset: tf.data.Dataset) -> tf.data.Dataset:
        spec = tf.nest.map_structure(
            lambda each: tf.TensorSpec(each.shape[1:], each.dtype), dataset.element_spec
        )
        return datasets.RebuiltDataset(tf.raw_ops.UnbatchDataset, dataset, spec, None)


@dataclass(frozen=True, eq=False)
class Remote(Stage):
    """`work`, done by tf.data service workers. `client` is what runs here to have it done."""

    work: tuple[Stage, ...]
    client: tuple[Stage, ...]

    @property
    def effects(self) -> Effects:
        return Effects.VARIES

    def apply(self, dataset: tf.data.Dataset) -> tf.data.Dataset:
        return Pipeline(dataset, Effects.VARIES, self.client).build()


@dataclass(frozen=True, eq=False)
class InPython(Remote):
    """A call of Python, made for many elements in one crossing."""

    how: str
    is_independent: bool = False  # as the user has declared

    @property
    def effects(self) -> Effects:
        return Effects.VARIES | Effects.DRAWS if self.is_independent else Effects.OPAQUE


@dataclass(frozen=True, eq=False)
class Method(Stage):
    """A stage that the public method of the same name rebuilds exactly."""

    name: str
    arguments: dict[str, Any] = field(default_factory=dict)

    def apply(self, dataset: tf.data.Dataset) -> tf.data.Dataset:
        return getattr(dataset, self.name)(**self.arguments)


def is_method(stage: Stage, *names: str) -> bool:
    return isinstance(stage, Method) and stage.name in names


def only_reorders(stage: Stage) -> bool:
    """Whether every element passes through unread and unchanged, so that a map can cross it."""
    return isinstance(stage, Shuffle | Repeat) or is_method(stage, "prefetch", "with_options")


def constant(value: Any) -> int | None:
    """A stage's integer setting, if it is known before the graph runs."""
    known = tf.get_static_value(value) if tf.is_tensor(value) else value
    return None if known is None else int(known)


def repeats(stage: Stage) -> bool:
    return isinstance(stage, Repeat) and constant(stage.count) not in (0, 1)


def is_sloppy(stage: Stage) -> bool:
    """Whether the user lets it yield its results in any order."""
    if isinstance(stage, Map):
        return stage.placement.deterministic == "false"
    return isinstance(stage, Interleave) and stage.deterministic == "false"


def batch_size(stage: Stage) -> int | None:
    return constant(stage.arguments["batch_size"]) if isinstance(stage, Method) else None


@dataclass(frozen=True)
class Pipeline:
    """`source` is all that tfpipe cannot rebuild. It is used as it is."""

    source: tf.data.Dataset
    source_effects: Effects
    stages: tuple[Stage, ...]

    @property
    def effects(self) -> Effects:
        return self.source_effects | effects.joined(stage.effects for stage in self.stages)

    @property
    def reader_index(self) -> int | None:
        return next((i for i, s in enumerate(self.stages) if isinstance(s, Interleave)), None)

    @property
    def has_cache(self) -> bool:
        """One of tfpipe's own."""
        return any(Effects.CACHED in stage.effects for stage in self.stages)

    @property
    def has_workers(self) -> bool:
        return any(isinstance(stage, Remote) for stage in self.stages)

    def before(self, index: int) -> "Pipeline":
        return replace(self, stages=self.stages[:index])

    def then(self, *stages: Stage) -> "Pipeline":
        return replace(self, stages=(*self.stages, *stages))

    def sketch(self) -> tf.data.Dataset:
        """To be asked for its types, length or options, and never run. Its stages are shared."""
        dataset = self.source
        for stage in self.stages:
            if id(dataset) not in stage.sketches:
                stage.sketches[id(dataset)] = dataset, stage.apply(dataset)
            dataset = stage.sketches[id(dataset)][1]
        return dataset

    def build(self) -> tf.data.Dataset:
        dataset = self.source
        for stage in self.stages:
            dataset = stage.apply(dataset)
        return dataset


def same_length_as(pipeline: Pipeline) -> list[Stage]:
    """Declares its length, for stages such as `unbatch` that hide one."""
    length = tf.get_static_value(pipeline.sketch().cardinality())
    if length is None or length == tf.data.UNKNOWN_CARDINALITY:
        return []
    counted = tf.data.experimental.assert_cardinality(length)
    return [Method("apply", {"transformation_func": counted})]
