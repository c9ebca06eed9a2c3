"""Keras's `fit` and custom loops: calls of `next`, of tf.functions, and of gradient tapes."""

import weakref
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import tensorflow as tf

from tfpipe._tf import loops
from tfpipe.loaders import keras_loaders
from tfpipe.profile import stacks
from tfpipe.profile.clock import Call, now
from tfpipe.profile.evidence import Shape
from tfpipe.profile.loops import batches, fixes, gpus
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
        self._resident: dict[str, Any] | None = None  # a batch on the GPU, by its spec
        self._twins: dict[Any, Any] = {}  # of functions that draw, traced to use those batches
        self._gpu = gpus.holding(())
        self._model: Any = None  # whose `fit` is running
        self._loader: Any = None  # that it was given, if that is a PyDataset or a Sequence
        self._fits = 0
        self._fetched_at: float | None = None
        self._place: str | None = None
        loops.around_next(self._on_next)
        loops.around_optional_next(self._on_optional_next)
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
        self._noting.note(self, call, key, start)

    def _marked(self, trains: bool) -> AbstractContextManager[Any]:
        return self._traces.training_call() if trains else nullcontext()

    def _move_on(self, iterator: Any, key: Hashable) -> None:
        start = now()
        if self._switch.move_on(iterator, key):
            self._noting.note(self, Call.CLOSE, key, start)

    def _on_fit(self, real: Any, model: Any, *args: Any, **kwargs: Any) -> Any:
        self._model, self._fits = model, self._fits + 1
        data = args[0] if args else kwargs.get("x")
        self._loader = data if keras_loaders.base_of(data) else None
        try:
            return real(model, *args, **kwargs)
        finally:
            self._fits -= 1

    def _on_optional_next(self, real: Any, iterator: Any) -> Any:
        return self._draw(real, iterator, _optional)

    def _on_next(self, real: Any, iterator: Any, *args: Any, **kwargs: Any) -> Any:
        return self._draw(lambda used: real(used, *args, **kwargs), iterator, batches.repacked)

    def _draw(self, real: Any, iterator: Any, as_drawn: Callable[[Any], Any]) -> Any:
        function = self._outermost
        if self._resident and function in self._twins:
            batch = self._resident.get(repr(iterator.element_spec))
            return real(iterator) if batch is None else as_drawn(batch)
        if function is not None and not tf.executing_eagerly() and loops.is_made_eagerly(iterator):
            self._captured[function] = [
                *dict.fromkeys([*self._captured.get(function, ()), iterator])
            ]
        if not self._is_watched():
            return real(iterator)
        if iterator not in self._specs:
            self._specs[iterator] = repr(iterator.element_spec)
        key = stacks.calling_line(), self._specs[iterator]  # one line may zip several datasets
        self._move_on(iterator, key)
        used, start = self._switch.instead_of(iterator, key), now()
        try:
            if self._resident and key in self._switch.inputs:
                return as_drawn(self._resident[self._specs[iterator]])
            with self._noting.busy():
                element = real(used)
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
        called = function
        if self._resident and iterators and function in self._training:
            called = self._twins.get(function) or loops.untraced(function)
            self._twins[function] = called
        self._outermost, start = function, now()
        try:
            with self._noting.busy(), self._marked(function in self._training):
                result = real(called, *args, **kwargs)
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
                self._converted[key] = tf.nest.map_structure(self._as_tensor, (args, kwargs))
            return self._converted[key]  # type: ignore[no-any-return]
        return args, kwargs

    def _as_tensor(self, value: Any) -> Any:
        if not _is_numpy(value):
            return value
        return gpus.moved(tf.constant(value), self._gpu) if gpus.finisher() else tf.constant(value)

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
        if self._place is None:  # the first step shows where the weights are
            self._gpu = gpus.holding(tf.nest.flatten(kwargs.get("sources", args[1:2])))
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
        sizes = batches.sizes(self._switch.example() if inputs else self._arrays)
        dataset, loader = self._switch.dataset(), self._loader if is_keras else None
        calls = max((clock.inputs[key] / clock.steps for key in inputs), default=0)
        return Shape(
            "keras" if is_keras else "custom",
            "tf.data" if inputs else "python",
            **sizes,
            batches_per_step=max(1, round(calls)) * int(each),
            feeds_arrays=any(map(_is_numpy, batches.arrays_in(self._arrays))),
            is_optimized=keras_loaders.is_optimized(loader)
            or (dataset is not None and loops.is_optimized(dataset)),
            loader=None if loader is None else keras_loaders.name_of(loader),
            has_python_map=dataset is None or loops.has_python_map(dataset),
            place=self._place,
            sees_gpu=bool(self.finisher()),
            prefetches_to_gpu=self._switch.prefetches_to_gpu(),
        )

    def has_cache(self) -> bool:
        return (dataset := self._switch.dataset()) is not None and loops.has_cache(dataset)

    def epochs(self) -> int:
        return self._switch.epochs

    def finisher(self) -> Callable[[], None] | None:
        return gpus.finisher()

    def start_trace(self) -> Tracing | None:
        return self._traces.start(self._switch.dataset())

    def drawer(self) -> Callable[[], bool] | None:
        return self._switch.drawer() if self._switch.inputs else None

    def replay(self, on: bool) -> bool:
        self._converted = (self._converted or {}) if on else None
        return self._switch.replay(on)

    def keep_on_gpu(self, on: bool) -> bool:
        """Arrays need nothing more, since a replay has converted them."""
        if not (self._switch.inputs and gpus.finisher()):
            return False
        self._resident = self._switch.on_gpu(self._gpu) if on else None
        return True

    def fix(self, model_s: float, slow: str | None) -> tuple[str, int] | None:
        self._converted = None
        is_short = model_s < _SHORT_STEP_S and bool(self._fits)
        if slow == "transfer":
            return ("device", 1) if self._switch.use_prefetch_to_gpu() else None
        if slow and self._fits and (loader := self._loader) is not None:
            is_new = not keras_loaders.is_optimized(loader)
            return ("workers", 1) if is_new and self._switch.use_loader(loader) else None
        if slow:
            name, workers = fixes.for_dataset(self._switch.dataset(), slow)
            return (name, 1) if self._switch.use_optimized(model_s, workers) else None
        if is_short and int(self._model.steps_per_execution) == 1 and self._switch.use_own_pass():
            with suppress(AttributeError):  # only Keras 3 can change it in the middle of a fit
                self._model.steps_per_execution = _STEPS_PER_EXECUTION
                self._model.make_train_function(force=True)
                self._noting.clock.marker = None
                return "steps_per_execution", _STEPS_PER_EXECUTION
        return None


def _optional(batch: Any) -> Any:
    if tf.executing_eagerly():  # a real one would bring each replica's part to one device
        return SimpleNamespace(has_value=lambda: True, get_value=lambda: batches.repacked(batch))
    return tf.experimental.Optional.from_value(batch)


def _is_numpy(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.ndim > 0
