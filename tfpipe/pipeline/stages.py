"""A Pipeline is a source and a list of stages. Each stage knows how to rebuild itself."""

from dataclasses import dataclass, field, replace
from typing import Any

import tensorflow as tf

from tfpipe._tf import datasets
from tfpipe.pipeline import effects
from tfpipe.pipeline.body import Body
from tfpipe.pipeline.effects import Effect


class Stage:
    @property
    def effect(self) -> Effect:
        return Effect.PURE

    def apply(self, dataset: tf.data.Dataset) -> tf.data.Dataset:
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class FunctionStage(Stage):
    body: Body

    @property
    def effect(self) -> Effect:
        return self.body.effect

    @property
    def is_cache(self) -> bool:
        """Whether running it would fill one of tfpipe's caches."""
        return any(map(effects.is_memo, self.body.nodes))

    def _build(self, op: Any, dataset: tf.data.Dataset, spec: Any, **arguments: Any) -> Any:
        captured = self.body.function.captured_inputs
        return datasets.RebuiltDataset(
            op, dataset, spec, self.body, other_arguments=captured, **arguments
        )


@dataclass(frozen=True, eq=False)
class Map(FunctionStage):
    preserve_cardinality: bool = True
    num_parallel_calls: Any = None
    deterministic: str = "default"
    force_synchronous: bool = False
    use_unbounded_threadpool: bool | None = False
    is_per_batch: bool = False  # tfpipe moved it behind the batch
    overlapped_reads: int = 0  # how many threads of its own it gets, to wait for files in

    @property
    def is_pinned(self) -> bool:
        """Someone who chooses how a map is run knows something that the graph does not show."""
        return bool(self.force_synchronous or self.use_unbounded_threadpool)

    @property
    def effect(self) -> Effect:
        return Effect.STATE if self.is_pinned else self.body.effect

    def apply(self, dataset: tf.data.Dataset) -> tf.data.Dataset:
        arguments: dict[str, Any]
        if self.overlapped_reads:
            op = tf.raw_ops.ParallelMapDatasetV2
            arguments = {
                "num_parallel_calls": self.overlapped_reads,
                "deterministic": "true" if self.num_parallel_calls is None else self.deterministic,
                "use_unbounded_threadpool": True,
            }
        elif self.num_parallel_calls is None:
            op, arguments = tf.raw_ops.MapDataset, {"force_synchronous": self.force_synchronous}
        else:
            op = tf.raw_ops.ParallelMapDatasetV2
            arguments = {
                "num_parallel_calls": self.num_parallel_calls,
                "deterministic": self.deterministic,
                "use_unbounded_threadpool": self.use_unbounded_threadpool,
            }
        return self._build(
            op,
            dataset,
            self.body.output_spec,
            f=self.body.function,
            preserve_cardinality=self.preserve_cardinality,
            **arguments,
        )


@dataclass(frozen=True, eq=False)
class Interleave(FunctionStage):
    """Without a cycle length, this is `flat_map`."""

    cycle_length: Any = None
    block_length: Any = 1
    num_parallel_calls: Any = None
    deterministic: str = "default"
    opened_ahead: int = tf.data.AUTOTUNE
    is_cached: bool = False

    @property
    def effect(self) -> Effect:
        return Effect.RANDOM if self.is_cached else self.body.effect

    @property
    def is_cache(self) -> bool:
        return self.is_cached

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
class Filter(FunctionStage):
    def apply(self, dataset: tf.data.Dataset) -> tf.data.Dataset:
        return self._build(
            tf.raw_ops.FilterDataset, dataset, dataset.element_spec, predicate=self.body.function
        )


@dataclass(frozen=True, eq=False)
class Shuffle(Stage):
    buffer_size: Any
    seed: Any
    seed2: Any
    reshuffle_each_iteration: bool | None
    generator: Any

    @property
    def effect(self) -> Effect:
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


@dataclass(frozen=True, eq=False)
class Remote(Stage):
    """`work`, done by tf.data service workers. `client` is what runs here to have it done."""

    work: tuple[Stage, ...]
    client: tuple[Stage, ...]

    @property
    def effect(self) -> Effect:
        return Effect.RANDOM

    def apply(self, dataset: tf.data.Dataset) -> tf.data.Dataset:
        return Pipeline(dataset, Effect.RANDOM, self.client).build()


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


@dataclass(frozen=True)
class Pipeline:
    """`source` is all that tfpipe cannot rebuild. It is used as it is."""

    source: tf.data.Dataset
    source_effect: Effect
    stages: tuple[Stage, ...]

    @property
    def effect(self) -> Effect:
        return max([self.source_effect, *(stage.effect for stage in self.stages)])

    @property
    def reader_index(self) -> int | None:
        return next((i for i, s in enumerate(self.stages) if isinstance(s, Interleave)), None)

    @property
    def has_cache(self) -> bool:
        """One of tfpipe's own."""
        return any(
            stage.is_cache if isinstance(stage, FunctionStage) else is_method(stage, "cache")
            for stage in self.stages
        )

    @property
    def has_workers(self) -> bool:
        return any(isinstance(stage, Remote) for stage in self.stages)

    def before(self, index: int) -> "Pipeline":
        return replace(self, stages=self.stages[:index])

    def then(self, *stages: Stage) -> "Pipeline":
        return replace(self, stages=(*self.stages, *stages))

    def build(self) -> tf.data.Dataset:
        dataset = self.source
        for stage in self.stages:
            dataset = stage.apply(dataset)
        return dataset
