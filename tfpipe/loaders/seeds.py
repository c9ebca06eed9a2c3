"""Gives each call random numbers of its own, whichever worker makes it.

A generator's seed for an epoch comes from its own state in the trainer. So a run repeats if the
generators that it draws from were seeded, whether or not the others were.
"""

import hashlib
import json
import random
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

Generator = random.Random | np.random.RandomState | np.random.Generator

GLOBALS: tuple[Generator, ...] = (random.random.__self__, np.random.rand.__self__)  # type: ignore[attr-defined]
_SEED_BYTES = 16


def state(generator: Generator) -> bytes:
    """Equal states give equal bytes, which a pickle does not promise."""
    if isinstance(generator, random.Random):
        found: object = generator.getstate()
    elif isinstance(generator, np.random.RandomState):
        found = generator.get_state(legacy=False)
    else:
        found = generator.bit_generator.state
    return json.dumps(found, default=np.ndarray.tolist).encode()


def _restore(generator: Generator, saved: bytes) -> None:
    old = json.loads(saved)
    if isinstance(generator, random.Random):
        generator.setstate((old[0], tuple(old[1]), old[2]))
    elif isinstance(generator, np.random.RandomState):
        generator.set_state(old)
    else:
        generator.bit_generator.state = old


@contextmanager
def borrowed(generators: Sequence[Generator]) -> Iterator[None]:
    saved = list(map(state, generators))
    try:
        yield
    finally:
        for generator, old in zip(generators, saved, strict=True):
            _restore(generator, old)


def for_epoch(
    generators: Sequence[Generator], drawn: Collection[int], salt: int, epoch: int
) -> bytes:
    """Only those at the places `drawn` move on. The others may hold the user's seeded order."""
    found = b""
    for place, generator in enumerate(generators):
        found += _hashed(state(generator), salt, 0 if place in drawn else epoch)
        if place in drawn:
            generator.random()
    return found


def set_for_call(generators: Sequence[Generator], of_epoch: bytes, index: int) -> None:
    for place, generator in enumerate(generators):
        seed = _hashed(of_epoch[place * _SEED_BYTES :][:_SEED_BYTES] or of_epoch, place, index)
        if isinstance(generator, random.Random):
            generator.seed(int.from_bytes(seed))
        elif isinstance(generator, np.random.RandomState):
            generator.seed(np.frombuffer(seed, np.uint32))
        elif (
            type(bits := generator.bit_generator) is np.random.PCG64
        ):  # a tenth of a new one's cost
            start: Any = {"state": int.from_bytes(seed), "inc": int.from_bytes(seed, "little") | 1}
            bits.state = {"bit_generator": "PCG64", "state": start, "has_uint32": 0, "uinteger": 0}
        else:
            bits.state = type(bits)(int.from_bytes(seed)).state


def _hashed(source: bytes, *numbers: int) -> bytes:
    return hashlib.blake2b(source + repr(numbers).encode(), digest_size=_SEED_BYTES).digest()
