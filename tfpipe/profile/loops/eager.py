"""Keras's `fit` and custom loops: calls of `next`, of tf.functions, and of gradient tapes."""

import functools
import weakref
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tfpipe._tf import loops
from tfpipe.profile import stacks
from tfpipe.profile.clock import Call, now
from tfpipe.profile.evidence import Shape
from tfpipe.profile.loops import batches
from tfpipe.profile.loops.noting import Noting
from tfpipe.profile.loops.switch import Switch
from tfpipe.profile.loops.traces import Traces
from tfpipe.profile.subject import Tracing

_STEPS_PER_EXECUTION, _SHORT_STEP_S = 32, 0.003


class EagerLoop:
    def __init__(self, noting: Noting, trace_folder: Path) -> None:
        self._noting, self._traces = noting, Traces(trace_folder)
        self._switch = Switch()
        # The function that is being called. A strategy traces it on other threads.
        self._outermost: Any = None
        self._training: weakref.WeakSet[Any] = weakref.WeakSet()
        self._captured: weakref.WeakKeyDictionary[Any, list[Any]] = weakref.WeakKeyDictionary()
        self._specs: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()
        self._open_tapes: set[int] = set()
        self._tape_opened_at: float | None = None  # of a forward pass that awaits its gradient
        self._arrays: Any = None  # the latest arguments of a function that was handed arrays
        self._converted: dict[Hashable, Any] | None = None  # by function, during a replay
        self._model: Any = None  # whose `fit` is running
        self._fits = 0
        self._fetched_at: float | None = None
        self._place: str | None = None
        loops.around_next(self._on_next)
        loops.around_optional_next(self._on_next)
        loops.around_functions(self._on_function)
        loops.around_tapes(self._on_tape)
        loops.around(tf.GradientTape, "__exit__", self._on_tape_closed)
        loops.around_gradients(self._on_gradient)
        loops.around(tf.train.Checkpoint, "save", noting.as_other_work)
        loops.around(tf.train.CheckpointManager, "save", noting.as_other_work)
        loops.around(tf.compat.v1.train.Optimizer, "apply_gradients", self._on_apply)

    def watch_keras(self, keras: Any) -> None:
        loops.around(keras.Model, "fit", self._on_fit)
        for name in ("evaluate", "predict", "save", "save_weights"):
            loops.around(keras.Model, name, self._noting.as_other_work)
        optimizers = keras.optimizers
        loops.around(optimizers.Optimizer, "apply_gradients", self._on_apply)
        if hasattr(optimizers.Optimizer, "apply"):  # Keras 3
            loops.around(optimizers.Optimizer, "apply", self._on_apply)
            loops.around(optimizers.LossScaleOptimizer, "apply", self._on_apply)
        else:
            loops.around(optimizers.legacy.Optimizer, "apply_gradients", self._on_apply)
        loops.around(keras.Model, "train_on_batch", self._on_train_on_batch)

    # Hooks

    def _is_watched(self) -> bool:
        return self._noting.is_free() and tf.executing_eagerly()

    def _note(self, call: Call, key: Hashable, start: float) -> None:
        if call is not Call.WAIT:
            self._place = self._place or stacks.caller()
            if self._has_gpu:  # or the next call that needs a result would be blamed
                tf.test.experimental.sync_devices()
        self._noting.note(self, call, key, start)

    @functools.cached_property
    def _has_gpu(self) -> bool:
        return bool(tf.config.list_logical_devices("GPU"))

    def _marked(self, trains: bool) -> AbstractContextManager[Any]:
        return self._traces.training_call() if trains else nullcontext()

    def _move_on(self, iterator: Any, key: Hashable) -> None:
        start = now()
        if self._switch.move_on(iterator, key):
            self._noting.note(self, Call.CLOSE, key, start)

    def _on_fit(self, real: Any, model: Any, *args: Any, **kwargs: Any) -> Any:
        self._model, self._fits = model, self._fits + 1
        try:
            return real(model, *args, **kwargs)
        finally:
            self._fits -= 1

    def _on_next(self, real: Any, iterator: Any, *args: Any, **kwargs: Any) -> Any:
        function = self._outermost
        if function is not None and not tf.executing_eagerly() and loops.is_made_eagerly(iterator):
            self._captured[function] = [
                *dict.fromkeys([*self._captured.get(function, ()), iterator])
            ]
        if not self._is_watched():
            return real(iterator, *args, **kwargs)
        if iterator not in self._specs:
            self._specs[iterator] = repr(iterator.element_spec)
        key = stacks.calling_line(), self._specs[iterator]  # one line may zip several datasets
        self._move_on(iterator, key)
        used, start = self._switch.instead_of(iterator, key), now()
        try:
            with self._noting.busy():
                element = real(used, *args, **kwargs)
            self._switch.saw(iterator, key, element)
            return element
        finally:
            self._note(Call.WAIT, key, start)
            self._fetched_at = now()

    def _on_function(self, real: Any, function: Any, *args: Any, **kwargs: Any) -> Any:
        if outer := self._outermost:
            result = real(function, *args, **kwargs)
            if function in self._training:
                self._training.add(outer)
            return result
        if not self._is_watched() or self._open_tapes:
            return real(function, *args, **kwargs)
        key = id(function)
        given = [*args, *kwargs.values()]
        iterators = [a for a in given if isinstance(a, loops.Iterator | loops.DistributedIterator)]
        captured = self._captured.get(function, [])
        iterators += captured
        if function in self._training:
            for position, iterator in enumerate(iterators):
                self._move_on(iterator, (key, position))
            args, kwargs = self._switched(key, args, kwargs, captured)
        self._outermost, start = function, now()
        try:
            with self._noting.busy(), self._marked(function in self._training):
                result = real(function, *args, **kwargs)
        finally:
            self._outermost = None
        if function not in self._training:
            if self._tape_opened_at is None:
                self._noting.note(self, Call.OTHER, key, start)
            return result
        self._tape_opened_at = None  # that tape was never asked for a gradient
        for position, iterator in enumerate(iterators):
            is_captured = any(iterator is other for other in captured)
            self._switch.saw(iterator, (key, position), None, True, is_captured)
        if self._fetched_at is not None and self._fits:  # what lies between is Keras's own work
            start, self._fetched_at = self._fetched_at, None
        has_arrays = not iterators and any(True for _ in batches.arrays_in(given))
        self._arrays = given if has_arrays else self._arrays
        self._note(Call.TRAIN_ON_ARRAYS if has_arrays else Call.TRAIN, key, start)
        return result

    def _switched(self, key: int, args: Any, kwargs: Any, captured: list[Any]) -> tuple[Any, Any]:
        if not self._switch.is_on and self._converted is None:
            return args, kwargs
        position = -1

        def switch(value: Any) -> Any:
            nonlocal position
            if isinstance(value, loops.Iterator | loops.DistributedIterator):
                return self._switch.instead_of(value, (key, position := position + 1))
            return value

        args, kwargs = [*map(switch, args)], {name: switch(value) for name, value in kwargs.items()}
        for iterator in captured:
            self._switch.restart(iterator, (key, position := position + 1))
        if self._converted is not None and any(map(_is_numpy, tf.nest.flatten((args, kwargs)))):
            if key not in self._converted:
                convert = lambda value: tf.identity(value) if _is_numpy(value) else value  # noqa: E731
                self._converted[key] = tf.nest.map_structure(convert, (args, kwargs))
            return self._converted[key]  # type: ignore[no-any-return]
        return args, kwargs

    def _on_train_on_batch(self, real: Any, model: Any, *args: Any, **kwargs: Any) -> Any:
        if not self._is_watched():
            return real(model, *args, **kwargs)
        self._arrays = [*args, *kwargs.values()]
        args, kwargs = self._switched(id(model), args, kwargs, [])
        start = now()
        with self._noting.busy(), self._marked(True):
            result = real(model, *args, **kwargs)
        self._note(Call.TRAIN_ON_ARRAYS, id(model), start)
        return result

    def _on_tape(self, real: Any, tape: Any) -> Any:
        if self._is_watched():
            self._open_tapes.add(id(tape))
            self._tape_opened_at = self._tape_opened_at or now()
        return real(tape)

    def _on_tape_closed(self, real: Any, tape: Any, *error: Any) -> Any:
        self._open_tapes.discard(id(tape))
        return real(tape, *error)

    def _on_gradient(self, real: Any, tape: Any, *args: Any, **kwargs: Any) -> Any:
        if function := self._outermost:
            self._training.add(function)
        if not self._is_watched():
            return real(tape, *args, **kwargs)
        start, self._tape_opened_at = self._tape_opened_at or now(), None
        with self._noting.busy():
            result = real(tape, *args, **kwargs)
        self._note(Call.TRAIN_ON_ARRAYS, ("gradient", stacks.calling_line()), start)
        self._open_tapes.discard(id(tape))
        if self._open_tapes:  # the forward pass goes on, as after a gradient penalty
            self._tape_opened_at = now()
        return result

    def _on_apply(self, real: Any, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        if not self._is_watched():
            return real(optimizer, *args, **kwargs)
        start = now()
        with self._noting.busy():
            result = real(optimizer, *args, **kwargs)
        self._note(Call.TRAIN, id(optimizer), start)
        return result

    # For the experiment

    def settle(self) -> Shape:
        clock = self._noting.clock
        self._switch.keep_only(
            key for key, count in clock.inputs.items() if 2 * count >= clock.steps
        )
        inputs, is_keras = self._switch.inputs, bool(self._fits)
        each = self._model.steps_per_execution if is_keras else 1
        size, size_bytes = batches.size_of(self._switch.example() if inputs else self._arrays)
        dataset = self._switch.dataset()
        calls = max((clock.inputs[key] / clock.steps for key in inputs), default=0)
        return Shape(
            "keras" if is_keras else "custom",
            "tf.data" if inputs else "python",
            size,
            size_bytes,
            batches_per_step=max(1, round(calls)) * int(each),
            feeds_arrays=any(map(_is_numpy, batches.arrays_in(self._arrays))),
            is_optimized=dataset is not None and loops.is_optimized(dataset),
            place=self._place,
        )

    def has_cache(self) -> bool:
        return (dataset := self._switch.dataset()) is not None and loops.has_cache(dataset)

    def epochs(self) -> int:
        return self._switch.epochs

    def start_trace(self) -> Tracing | None:
        return self._traces.start(self._switch.dataset())

    def drawer(self) -> Callable[[], bool] | None:
        return self._switch.drawer() if self._switch.inputs else None

    def replay(self, on: bool) -> bool:
        self._converted = (self._converted or {}) if on else None
        return self._switch.replay(on)

    def fix(self, model_s: float, is_input_slow: bool) -> tuple[str, int] | None:
        self._converted = None
        is_short = model_s < _SHORT_STEP_S and bool(self._fits)
        if is_input_slow:
            return ("optimize", 1) if self._switch.use_optimized(model_s) else None
        if is_short and int(self._model.steps_per_execution) == 1 and self._switch.use_own_pass():
            with suppress(AttributeError):  # only Keras 3 can change it in the middle of a fit
                self._model.steps_per_execution = _STEPS_PER_EXECUTION
                self._model.make_train_function(force=True)
                self._noting.clock.marker = None
                return "steps_per_execution", _STEPS_PER_EXECUTION
        return None


def _is_numpy(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.ndim > 0
