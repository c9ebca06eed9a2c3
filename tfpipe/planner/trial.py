"""Times a pipeline before and after a rewrite, for a moment and without its shuffles."""

from tfpipe.pipeline.stages import Pipeline
from tfpipe.rewriting import probe
from tfpipe.rewriting.context import Context

_CLEARLY_SLOWER = 0.85  # short trials differ by a tenth from run to run
_SLOWEST_TIMED_S = 0.02  # for a batch; beside more work than this, a rewrite's overhead is lost


class Trials:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._rates: dict[int, tuple[float | None, Pipeline]] = {}

    def _seconds_each(self) -> float | None:
        """About what one element of the original takes on one thread, which bounds a trial."""
        sample, count = self._context.sample_of_examples(), self._context.examples_in_batch
        return None if sample is None or count is None else sample.seconds_each * count

    def rate(self, pipeline: Pipeline, again: bool = False) -> float | None:
        if again or id(pipeline) not in self._rates:
            each = self._seconds_each() if probe.can_run(pipeline) else None
            rate = None if each is None else probe.rate(pipeline, each)
            self._rates[id(pipeline)] = rate, pipeline  # which keeps its id from being reused
        return self._rates[id(pipeline)][0]

    def gain(self, before: Pipeline, after: Pipeline, again: bool = False) -> float | None:
        new = self.rate(after, again)
        old = None if new is None else self.rate(before, again)
        return None if new is None or old is None else new / old

    def is_slower(self, before: Pipeline, after: Pipeline) -> bool:
        """Only if two trials agree. Where nothing can be timed, a rewrite is trusted."""
        if (self._seconds_each() or 0) > _SLOWEST_TIMED_S:
            return False
        return all(
            (self.gain(before, after, again) or 1) < _CLEARLY_SLOWER for again in (False, True)
        )
