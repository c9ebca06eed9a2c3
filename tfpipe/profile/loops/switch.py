"""The tf.data iterators that an eager loop trains on, and what stands in for them."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from tfpipe._optimize import optimize
from tfpipe._tf import loops
from tfpipe.hardware import allocator
from tfpipe.profile import alone
from tfpipe.profile.loops import batches, gpus


@dataclass
class _Input:
    iterator: Any  # the latest, since each epoch may have its own
    is_inside: bool  # a tf.function draws from it
    is_captured: bool  # by that function, so there is no way back from a replay
    element: Any = None
    replayed: Any = None
    on_gpu: Any = None
    stand_in: Any = None
    is_restarted: bool = False


class Switch:
    def __init__(self) -> None:
        self.inputs: dict[Hashable, _Input] = {}
        self.epochs = 1
        self.is_on = False
        self._is_settled = False

    def saw(
        self,
        iterator: Any,
        key: Hashable,
        element: Any,
        is_inside: bool = False,
        is_captured: bool = False,
    ) -> None:
        if key not in self.inputs and not self._is_settled:
            self.inputs[key] = _Input(iterator, is_inside, is_captured)
        known = self.inputs.get(key)
        if known and known.element is None:  # the first is a whole batch, which the last may not be
            known.element = batches.repacked(element)

    def move_on(self, iterator: Any, key: Hashable) -> bool:
        """Whether it is a new epoch's. The last one then closes, unless the script holds it."""
        known = self.inputs.get(key)
        if known is None or known.iterator is iterator:
            return False
        known.iterator = iterator
        self.epochs += 1
        return True

    def keep_only(self, keys: Iterable[Hashable]) -> None:
        """The others were for validation, or for a look at the data."""
        kept = set(keys)
        self.inputs = {k: each for k, each in self.inputs.items() if each.is_inside or k in kept}
        self._is_settled = True

    def dataset(self) -> tf.data.Dataset | None:
        return next((loops.dataset_of(each.iterator) for each in self.inputs.values()), None)

    def example(self) -> Any:
        """A whole batch of the first input."""
        return self._batch(next(iter(self.inputs.values())))

    def _batch(self, each: _Input) -> Any:
        if each.element is None or isinstance(each.element, tf.experimental.Optional):
            dataset = loops.dataset_of(each.iterator)
            each.element = next(each.iterator, None)
            if each.element is None and dataset is not None:  # the epoch has just ended
                return next(iter(dataset))
        return loops.as_one_batch(each.iterator, each.element)

    def instead_of(self, iterator: Any, key: Hashable) -> Any:
        return self.inputs[key].stand_in if self.is_on and key in self.inputs else iterator

    def restart(self, iterator: Any, key: Hashable) -> None:
        """A function cannot be handed another iterator in the place of one that it captured."""
        each = self.inputs.get(key)
        if self.is_on and each and not each.is_restarted:
            loops.point_at(iterator, each.stand_in)
            each.is_restarted = True

    def drawer(self) -> Callable[[], bool]:
        def batches_of(iterator: Any) -> Iterator[Any]:
            yield from iterator
            if (dataset := loops.dataset_of(iterator)) is not None:  # an epoch may be too short
                yield from loops.iterator_like(iterator, dataset.repeat())

        sources = [batches_of(each.iterator) for each in self.inputs.values()]
        return lambda: all(next(source, None) is not None for source in sources)

    def replay(self, on: bool) -> bool:
        if not on and any(each.is_captured for each in self.inputs.values()):
            return False
        for each in self.inputs.values():
            if each.replayed is None:
                repeated = tf.data.Dataset.from_tensors(self._batch(each)).repeat()
                each.replayed = loops.iterator_like(each.iterator, repeated)
            each.stand_in = each.replayed
        self.is_on = on
        self._without_generator(on)
        return True

    def _without_generator(self, is_without: bool) -> None:
        """It slows the model too, which a replay has to leave out."""
        if (dataset := self.dataset()) is not None and loops.has_generator(dataset):
            allocator.undo_generator_patch(is_without)

    def on_gpu(self, gpu: str) -> dict[str, Any]:
        """The batches that are being replayed, by their specs."""
        for each in self.inputs.values():
            if each.on_gpu is None:
                each.on_gpu = gpus.moved(next(each.replayed), gpu)
        return {repr(each.iterator.element_spec): each.on_gpu for each in self.inputs.values()}

    def prefetches_to_gpu(self) -> bool:
        return any(loops.prefetches_to_gpu(each.iterator) for each in self.inputs.values())

    def use_prefetch_to_gpu(self) -> bool:
        is_captured = any(each.is_captured for each in self.inputs.values())  # so it cannot move
        if is_captured or self.prefetches_to_gpu() or not gpus.finisher():
            return False
        return self._use(lambda dataset: optimize(dataset, device="auto"))

    def use_loader(self, loader: Any) -> bool:
        """In the place of the dataset that Keras has made of it."""
        optimized = optimize(loader, workers="auto")

        def from_it(dataset: tf.data.Dataset) -> tf.data.Dataset:
            specs = tf.nest.flatten(spec := dataset.element_spec)

            def as_keras_has_them() -> Iterator[Any]:
                for parts in map(tf.nest.flatten, optimized):
                    weights = [np.ones(len(parts[0]))] * (len(specs) - len(parts))  # of classes
                    yield tf.nest.pack_sequence_as(spec, parts + weights)
                optimized.on_epoch_end()

            made = tf.data.Dataset.from_generator(as_keras_has_them, output_signature=spec)
            return made.prefetch(tf.data.AUTOTUNE)

        return self._use(from_it)

    def use_optimized(self, model_s: float, workers: str | None) -> bool:
        def optimized(dataset: tf.data.Dataset) -> tf.data.Dataset:
            result = optimize(dataset, workers=workers)
            filling = iter(result)
            alone.fill_caches(lambda: next(filling, None) is not None, model_s)
            return result

        dataset = self.dataset()
        return dataset is not None and not loops.is_optimized(dataset) and self._use(optimized)

    def use_own_pass(self) -> bool:
        return self._use(lambda dataset: dataset)

    def _use(self, change: Callable[[tf.data.Dataset], tf.data.Dataset]) -> bool:
        found = [loops.dataset_of(each.iterator) for each in self.inputs.values()]
        if not found or any(dataset is None for dataset in found):
            return False
        self._without_generator(False)
        for each, dataset in zip(self.inputs.values(), found, strict=True):
            each.stand_in = loops.iterator_like(each.iterator, change(dataset).repeat())
            each.is_restarted = False
        self.is_on = True
        return True
