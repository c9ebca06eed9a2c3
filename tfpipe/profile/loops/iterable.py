"""A loop of tfpipe's own, over any iterable and any step function. It needs no TensorFlow."""

import itertools
import sys
from collections.abc import Callable, Generator, Iterable, Iterator
from pathlib import Path
from typing import Any

from tfpipe.loaders import keras_loaders
from tfpipe.profile import alone, stacks
from tfpipe.profile.clock import Call, now
from tfpipe.profile.evidence import Shape
from tfpipe.profile.experiment import Experiment
from tfpipe.profile.loops import batches
from tfpipe.profile.loops.traces import Traces
from tfpipe.profile.subject import Tracing

_END = object()


class IterableLoop:
    def __init__(self, data: Iterable[Any], step: Callable[[Any], Any], folder: Path) -> None:
        self._data, self._step, self._traces = data, step, Traces(folder)
        self._epochs = 0
        self._real = self._again_and_again(data)
        self._source: Iterator[Any] = self._real
        self._first: Any = _END
        self._result: Any = None  # of the latest step
        self._place = stacks.caller()
        tf = sys.modules.get("tensorflow")
        self._is_dataset = tf is not None and isinstance(data, tf.data.Dataset)
        self.uses_tensorflow = tf is not None and not type(data).__module__.startswith("torch")

    def _again_and_again(self, data: Iterable[Any]) -> Generator[Any, None, None]:
        """It ends if `data` can be gone through only once."""
        is_empty = False
        while not is_empty:
            self._epochs += 1
            is_empty = True
            for batch in data:
                is_empty = False
                yield batch

    def run(self, experiment: Experiment) -> None:
        clock = experiment.clock
        clock.marker = "step"
        try:
            while not experiment.is_done:
                start = now()
                if (batch := next(self._source, _END)) is _END:
                    return
                clock.note(Call.WAIT, "data", start)
                self._first = batches.repacked(batch) if self._first is _END else self._first
                start = now()
                with self._traces.training_call():
                    self._result = self._step(batch)
                clock.note(Call.TRAIN, "step", start)
        finally:
            experiment.end()
            self._source = self._real  # drops the optimized pipeline, with its cache
            self._real.close()  # and with it a loader's worker processes

    def finisher(self) -> Callable[[], None] | None:
        waits: list[Callable[[], Any]] = []
        if torch := sys.modules.get("torch"):
            if torch.cuda.is_initialized():
                waits.append(torch.cuda.synchronize)
            elif torch.backends.mps.is_available():
                waits.append(torch.mps.synchronize)
        if jax := sys.modules.get("jax"):
            waits.append(lambda: jax.block_until_ready(self._result))
        if self.uses_tensorflow and (wait := self._tf_gpus().finisher()):
            waits.append(wait)

        def finish() -> None:
            for wait in waits:
                wait()

        return finish if waits else None

    def settle(self) -> Shape:
        sizes = batches.sizes(self._first)
        workers = getattr(self._data, "num_workers", None)
        return Shape(
            "custom",
            "tf.data" if self._is_dataset else "python",
            **sizes,
            is_optimized=keras_loaders.is_optimized(self._data)
            or (self._is_dataset and self._tf_loops().is_optimized(self._data)),
            loader=keras_loaders.name_of(self._data) if keras_loaders.base_of(self._data) else None,
            has_python_map=self._is_dataset and self._tf_loops().has_python_map(self._data),
            place=self._place,
            sees_gpu=self.uses_tensorflow and bool(self._tf_gpus().finisher()),
            workers=workers if isinstance(workers, int) else None,
        )

    def _tf_loops(self) -> Any:
        from tfpipe._tf import loops

        return loops

    def _tf_gpus(self) -> Any:
        from tfpipe.profile.loops import gpus

        return gpus

    def has_cache(self) -> bool:
        return self._is_dataset and bool(self._tf_loops().has_cache(self._data))

    def epochs(self) -> int:
        return self._epochs

    def start_trace(self) -> Tracing | None:
        if not self.uses_tensorflow:
            return None
        return self._traces.start(self._data if self._is_dataset else None)

    def drawer(self) -> Callable[[], bool]:
        return lambda: next(self._real, _END) is not _END

    def replay(self, on: bool) -> bool:
        self._source = _repeated(self._first) if on else self._real
        return True

    def keep_on_gpu(self, on: bool) -> bool:
        """Only for tf.data, whose tensors behave alike on any device."""
        if not (self._is_dataset and (gpus := self._tf_gpus()).finisher()):
            return False
        self._source = _repeated(gpus.moved(self._first, gpus.holding(())) if on else self._first)
        return True

    def fix(self, model_s: float, slow: str | None) -> tuple[str, int] | None:
        is_loader = keras_loaders.base_of(self._data) and not keras_loaders.is_optimized(self._data)
        if not (slow and (self._is_dataset or (is_loader and slow != "transfer"))):
            return None
        from tfpipe._optimize import optimize
        from tfpipe.profile.loops import fixes

        if is_loader:
            self._source = self._again_and_again(optimize(self._data, workers="auto"))
            return "workers", 1
        if slow == "transfer":
            self._source = self._again_and_again(optimize(self._data, device="auto"))
            return "device", 1
        if self._tf_loops().is_optimized(self._data):
            return None
        name, workers = fixes.for_dataset(self._data, slow)
        self._source = self._again_and_again(optimize(self._data, workers=workers))
        alone.fill_caches(lambda: next(self._source, _END) is not _END, model_s)
        return name, 1


def _repeated(batch: Any) -> Iterator[Any]:
    return map(batches.repacked, itertools.repeat(batch))
