"""Trains a Keras model of any backend on single batches, and undoes that training."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

_PACKAGES = ("keras", "tf_keras")


def is_model(step: object) -> bool:
    packages = filter(None, map(sys.modules.get, _PACKAGES))
    return any(isinstance(step, package.Model) for package in packages)


@contextmanager
def borrowed(model: Any) -> Iterator[Callable[[Any], Any]]:
    """A step function. Afterwards the weights, optimizers, seeds and metrics are as they were."""
    if getattr(model, "optimizer", None) is None:
        raise ValueError("tfpipe.diagnose needs a compiled model; call model.compile(...) first.")
    own_step = _own_step(model)
    saved: list[tuple[Any, Any]] = []

    def step(batch: Any) -> Any:
        parts = tuple(batch) if isinstance(batch, tuple | list) else (batch,)
        data = parts if len(parts) > 1 else parts[0]
        if not saved:
            # Variables that the first step would make have to exist, to be saved untouched.
            if own_step is None:
                _build(model, parts[0])
            elif not model.run_eagerly:
                own_step.get_concrete_function(data)
            variables = [*model.variables, *_counters(model)]
            saved.extend((v, v.numpy().copy()) for v in variables if hasattr(v, "assign"))
        return model.train_on_batch(*parts) if own_step is None else own_step(data)

    try:
        yield step
    finally:
        if saved:
            model.reset_metrics()
            known = {id(variable) for variable, _ in saved}
            made = [(v, v.numpy() * 0) for v in _counters(model) if id(v) not in known]
            for variable, value in saved + made:
                variable.assign(value)


def _own_step(model: Any) -> Any:
    """A `train_step` of the user's takes what `fit` gives it, which `train_on_batch` does not."""
    is_stock = model.train_step.__module__.partition(".")[0] in _PACKAGES
    if is_stock or not hasattr(model, "distribute_strategy"):  # only on TensorFlow's backend
        return None

    def step(data: Any) -> Any:
        return model.distribute_strategy.run(model.train_step, (data,))

    if model.run_eagerly:
        return step
    tf = sys.modules["tensorflow"]
    return tf.function(step, jit_compile=model.jit_compile, reduce_retracing=True)


def _build(model: Any, inputs: Any) -> None:
    strategy = getattr(model, "distribute_strategy", None)
    with strategy.scope() if strategy else nullcontext():
        if not model.built:
            model(inputs)
        if not getattr(model.optimizer, "built", True):
            model.optimizer.build(model.trainable_variables)


def _counters(model: Any) -> list[Any]:
    """The variables of its metrics and optimizers. A GAN has more than one optimizer."""
    found = [*getattr(model, "metrics_variables", ())]
    for optimizer in (model.optimizer, *vars(model).values()):
        if hasattr(optimizer, "apply_gradients"):
            found += optimizer.variables() if callable(optimizer.variables) else optimizer.variables
    return found
