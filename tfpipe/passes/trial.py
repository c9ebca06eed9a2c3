"""Times a pipeline before and after a rewrite."""

import math

from tfpipe.passes import probe
from tfpipe.pipeline.stages import Method, Pipeline, constant

_CLEARLY_SLOWER = 0.85  # short trials differ by a tenth from run to run


class Trials:
    def __init__(self, original: Pipeline) -> None:
        self._original = original
        self._rates: dict[int, tuple[float | None, Pipeline]] = {}

    def _seconds_each(self) -> float | None:
        """About what one element of the original takes on one thread, which bounds a trial."""
        stages = self._original.stages
        batches = [
            (i, s)
            for i, s in enumerate(stages)
            if isinstance(s, Method) and "batch_size" in s.arguments
        ]
        sample = probe.sample(self._original.before(batches[0][0]) if batches else self._original)
        sizes = [constant(batch.arguments["batch_size"]) for _, batch in batches]
        if sample is None or None in sizes:
            return None
        return sample.seconds_each * math.prod(size or 1 for size in sizes)

    def rate(self, pipeline: Pipeline, again: bool = False) -> float | None:
        if again or id(pipeline) not in self._rates:
            each = self._seconds_each() if probe.can_run(pipeline) else None
            self._rates[id(pipeline)] = (
                None if each is None else probe.rate(pipeline, each),
                pipeline,
            )
        return self._rates[id(pipeline)][0]

    def gain(self, before: Pipeline, after: Pipeline, again: bool = False) -> float | None:
        new = self.rate(after, again)
        old = None if new is None else self.rate(before, again)
        return None if new is None or old is None else new / old

    def is_slower(self, before: Pipeline, after: Pipeline) -> bool:
        """Only if two trials agree. Where nothing can be timed, a rewrite is trusted."""
        return all(
            (self.gain(before, after, again) or 1) < _CLEARLY_SLOWER for again in (False, True)
        )
