"""The facts around a pipeline that passes depend on. They are worked out once, from the user's."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import tensorflow as tf

from tfpipe._tf import datasets, trees
from tfpipe.cache.by_key import Memo
from tfpipe.pipeline.body import static_bytes
from tfpipe.pipeline.effects import Effects
from tfpipe.pipeline.stages import (
    FunctionStage,
    Method,
    Pipeline,
    Stage,
    batch_size,
    is_method,
    repeats,
)
from tfpipe.rewriting import probe


@dataclass(frozen=True)
class Context:
    original: Pipeline
    # What the stages behind a branch do with it. A branch is an input of a zip or the like.
    is_branch: bool = False
    errors_are_skipped: bool = False
    is_repeated: bool = False
    may_stop_early: bool = False
    is_cached: bool = False
    # Of the whole tree.
    memos: dict[object, Memo] = field(default_factory=dict, compare=False)
    calls_in_workers: list[tf.Operation] = field(default_factory=list, compare=False)

    def of_branch(self, branch: Pipeline) -> "Context":
        source = self.original.source
        return Context(
            branch,
            is_branch=True,
            errors_are_skipped=self.errors_are_skipped or trees.skips_errors(source),
            is_repeated=self._repeats_behind(0),
            may_stop_early=self._stops_behind(0) or trees.may_stop_early(source),
            is_cached=self.is_cached or datasets.is_cache(source),
            memos=self.memos,
            calls_in_workers=self.calls_in_workers,
        )

    @cached_property
    def options(self) -> tf.data.Options:
        return datasets.options(self.original.sketch())

    @property
    def maps_become_parallel(self) -> bool:
        """By TensorFlow's own rewrite, which takes pure ones."""
        optimization = self.options.experimental_optimization
        switches = optimization.map_parallelization, optimization.apply_default_optimizations
        return False not in (*switches, self.options.autotune.enabled)

    @property
    def reads_ahead(self) -> bool:
        """TensorFlow ends a pipeline with a prefetch unless it is told not to."""
        switches = (
            self.options.experimental_optimization.inject_prefetch,
            self.options.autotune.enabled,
        )
        is_injected = False not in switches and self.maps_become_parallel
        return is_injected or any(is_method(stage, "prefetch") for stage in self.original.stages)

    @cached_property
    def is_read_again(self) -> bool:
        """In graph mode, a dataset that does not repeat is taken to be read once."""
        return not self.is_cached and (self._repeats_behind(0) or bool(tf.executing_eagerly()))

    @cached_property
    def cuts_draws_short(self) -> bool:
        """As in `map(seeded).take(5).repeat()`, where the next epoch begins with the sixth draw."""
        stages = self.original.stages
        seeded = (i for i, stage in enumerate(stages) if _draws_in_order(stage))
        first = 0 if Effects.SEEDED in self.original.source_effects else next(seeded, None)
        return first is not None and self._stops_behind(first) and self._repeats_behind(first)

    @property
    def may_leave_data_unread(self) -> bool:
        return self._stops_behind(0)

    @cached_property
    def has_length(self) -> bool:
        """Where errors are skipped, the user sees none."""
        if self.errors_are_skipped or not tf.executing_eagerly():
            return False
        return bool(self.original.sketch().cardinality() != tf.data.UNKNOWN_CARDINALITY)

    def _repeats_behind(self, index: int) -> bool:
        return self.is_repeated or any(map(repeats, self.original.stages[index:]))

    def _stops_behind(self, index: int) -> bool:
        takes = any(is_method(stage, "take") for stage in self.original.stages[index:])
        return takes or self.may_stop_early

    @cached_property
    def examples_in_batch(self) -> int | None:
        sizes = [batch_size(stage) for stage in self.original.stages if _batches(stage)]
        return None if None in sizes else math.prod(size or 1 for size in sizes)

    def sample_of_examples(self) -> probe.Sample | None:
        """As they are just ahead of the first batch."""
        stages = self.original.stages
        end = next((i for i, stage in enumerate(stages) if _batches(stage)), len(stages))
        return probe.sample(self.original.before(end))

    @cached_property
    def _static_sizes(self) -> list[int | None]:
        stages = self.original.stages
        rows = next((batch_size(stage) for stage in reversed(stages) if _batches(stage)), None)
        specs = datasets.flat_specs(self.original.sketch().element_spec)
        return [static_bytes([_filled(spec, rows)]) for spec in specs]

    @property
    def tensor_count(self) -> int:
        return len(self._static_sizes)

    @property
    def static_batch_bytes(self) -> int:
        return sum(size or 0 for size in self._static_sizes)

    @cached_property
    def batch_bytes(self) -> int | None:
        """Of what the pipeline yields: from its shapes, or else from a few examples."""
        known = self.static_batch_bytes
        if None not in self._static_sizes:
            return known
        sample, count = self.sample_of_examples(), self.examples_in_batch
        return None if sample is None or count is None else max(known, sample.most_bytes * count)


def _draws_in_order(stage: Stage) -> bool:
    return isinstance(stage, FunctionStage) and Effects.SEEDED in stage.effects


def _batches(stage: Stage) -> bool:
    return isinstance(stage, Method) and "batch_size" in stage.arguments


def _filled(spec: tf.TensorSpec, rows: int | None) -> tf.TensorSpec:
    """The last batch may be smaller, so the shape leaves open what the stage says."""
    is_open = rows and spec.shape.rank and spec.shape.as_list()[0] is None
    return tf.TensorSpec([rows, *spec.shape.as_list()[1:]], spec.dtype) if is_open else spec
