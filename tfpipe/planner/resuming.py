"""Lets an iterator's checkpoint be restored whatever plan this run has come to.

A plan depends on free memory and on timings, and TensorFlow can restore only the very stages that
it saved. So a checkpoint says which plan it is from, and the iterator that restores it changes
over to that plan. For a checkpoint that does not say, the likely plans are tried in turn.
"""

import itertools
import json
import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import tensorflow as tf

from tfpipe._tf import datasets
from tfpipe._tf.resumable import Resumable
from tfpipe.pipeline.stages import Interleave, constant
from tfpipe.planner.plan import Plan, make_plan
from tfpipe.rewriting.rewrite import Settings

FORMAT, FORMAT_VERSION = "tfpipe-plan", 1
UNRESTORED = (
    "tfpipe could not restore this iterator: its checkpoint is from another pipeline, or from a "
    "plan that cannot be made here. The rest of the checkpoint was loaded. To go on from the start "
    "of an epoch, make a new iterator."
)

_ANY_BUDGET = 2**50
# The passes that a checkpoint without a record can be from.
_OF_UNMARKED = frozenset({
    "scale first", "crop float parts", "split maps", "parallel read", "overlap reads",
    "reduced scale", "service", "disk cache", "table cache", "plain cache", "cache by key",
    "crop parts", "widen last", "decode crop", "vectorize", "crop rows", "shuffle first",
    "batch map", "parallel map", "prefetch", "fixed threads", "name bad files",
})  # fmt: skip
_TIMED = ("vectorize", "batch map", "parallel map")  # which may have been dropped, as slower

_log = logging.getLogger("tfpipe")


def resumable(
    built: tf.data.Dataset, original: tf.data.Dataset, plan: Plan, settings: Settings
) -> tf.data.Dataset:
    resumer = _Resumer(original, settings)
    return Resumable(built, _record(plan, settings), resumer.datasets_for, UNRESTORED)


@dataclass(frozen=True)
class _Resumer:
    original: tf.data.Dataset
    settings: Settings

    def datasets_for(
        self, saved: str | None, own: str
    ) -> Iterator[tuple[tf.data.Dataset | None, str]]:
        """Those to try, each with its record. None stands for the one that is in use."""
        mine = json.loads(own)
        if saved is None:
            if _OF_UNMARKED.issuperset(mine["passes"]):
                yield None, own
            yield from map(self._made, self._likely())
            return
        theirs = json.loads(saved)
        if (theirs["passes"], theirs["stages"]) == (mine["passes"], mine["stages"]):
            yield None, own
            return
        only = frozenset(theirs["passes"])
        dataset, record = self._made(
            replace(self.settings, memory_budget=theirs["memory_budget"], only=only)
        )
        if json.loads(record)["stages"] == theirs["stages"]:
            _log.info("tfpipe: this iterator follows its checkpoint's plan and memory budget")
            yield dataset, record

    def _likely(self) -> Iterator[Settings]:
        names = _OF_UNMARKED
        dropped = [set(c) for n in range(3) for c in itertools.combinations(_TIMED, n)]
        yield replace(self.settings, only=names)
        for without in ({"table cache"}, {"table cache", "plain cache"}, set()):
            yield replace(self.settings, memory_budget=_ANY_BUDGET, only=names - without)
        for without in dropped:  # a plan with a cache is not timed
            yield replace(self.settings, memory_budget=0, only=names - without)

    def _made(self, settings: Settings) -> tuple[tf.data.Dataset, str]:
        with tf.device("/device:CPU:0"):
            plan = make_plan(self.original, settings, lambda step: None)
            built = plan.pipeline.build()
        plan.start()
        return datasets.owning(built, plan.owned), _record(plan, settings)


def _record(plan: Plan, settings: Settings) -> str:
    return json.dumps(
        {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "memory_budget": settings.memory_budget,
            "passes": plan.names,
            "stages": _outline(plan),
        }
    )


def _outline(plan: Plan) -> list[str]:
    """Its stages, and the one size that a checkpoint depends on: how many files are open."""
    stages = (stage for each in plan.all_plans() for stage in each.pipeline.stages)
    cycles = [constant(stage.cycle_length) for stage in stages if isinstance(stage, Interleave)]
    return [*(re.sub(r"prefetch\(.*\)", "prefetch", line) for line in plan.lines()), str(cycles)]
