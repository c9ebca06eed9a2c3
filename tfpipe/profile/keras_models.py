"""Trains a Keras model of any backend on single batches, and undoes that training."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


def is_model(step: object) -> bool:
    packages = filter(None, map(sys.modules.get, ("keras", "tf_keras")))
    return any(isinstance(step, package.Model) for package in packages)


def _variables(model: Any) -> list[Any]:
    own = model.optimizer.variables
    return [
        *model.variables,
        *(own() if callable(own) else own),
        *getattr(model, "metrics_variables", ()),
    ]


@contextmanager
def borrowed(model: Any) -> Iterator[Callable[[Any], Any]]:
    """A step function. Afterwards the weights, optimizer, seeds and metrics are as they were."""
    if getattr(model, "optimizer", None) is None:
        raise ValueError("tfpipe.diagnose needs a compiled model; call model.compile(...) first.")
    saved: list[tuple[Any, Any]] = []

    def step(batch: Any) -> Any:
        parts = batch if isinstance(batch, tuple | list) else (batch,)
        if not saved:
            # Variables that the first step would make have to exist, to be saved untouched.
            if not model.built:
                model(parts[0])
            if not getattr(model.optimizer, "built", True):
                model.optimizer.build(model.trainable_variables)
            saved.extend((variable, variable.numpy().copy()) for variable in _variables(model))
        return model.train_on_batch(*parts)

    try:
        yield step
    finally:
        if saved:
            model.reset_metrics()
            known = {id(variable) for variable, _ in saved}
            made = [(v, v.numpy() * 0) for v in _variables(model) if id(v) not in known]
            for variable, value in saved + made:
                variable.assign(value)
